// Many unaligned ranges of source files, fetched with few aligned reads around the page cache.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "io/files.h"
#include "plan/plan.h"

namespace checkpoint {

struct Request {
  FileId file = 0;
  std::uint64_t offset = 0;
  MutableBytes into;

  [[nodiscard]] std::uint64_t end() const { return offset + into.size(); }
};

// For one thread. Keeps one file open, so the open-file limit is no concern.
class RangeReader {
 public:
  RangeReader(std::span<const SourceFile> sources, std::size_t block_bytes);

  // Reorders `requests`. Throws io.changed if a file is no longer as it was listed.
  void read(std::span<Request> requests);

 private:
  FileReader& open(FileId file);
  void read_alone(const Request& request);
  void read_together(std::span<const Request> requests, std::uint64_t end);

  std::span<const SourceFile> sources_;
  AlignedBuffer staging_;
  std::optional<FileReader> file_;
  FileId open_id_ = 0;
};

}  // namespace checkpoint
