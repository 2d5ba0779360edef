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
  RangeReader(FileSystem& fs, std::span<const SourceFile> sources, std::size_t block_bytes);

  // Reorders `requests`. Throws io.changed if a file is no longer as it was listed.
  void read(std::span<Request> requests);

 private:
  OpenFile& open(FileId file);
  void read_alone(const Request& request);
  void read_together(std::span<const Request> requests, std::uint64_t end);

  FileSystem& fs_;
  std::span<const SourceFile> sources_;
  AlignedBuffer staging_;
  std::optional<OpenFile> file_;
  FileId open_id_ = 0;
};

// Throws io.changed if the file's size or time is not what it was.
void require_unchanged(FileSystem& fs, const SourceFile& source);

}  // namespace checkpoint
