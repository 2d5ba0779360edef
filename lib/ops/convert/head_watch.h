// Compares a tied head with the embedding while both stream past, so that neither is read twice.
#pragma once

#include "inputs/download/download.h"
#include "pipeline/stream/stream.h"

namespace checkpoint {

class HeadWatch {
 public:
  explicit HeadWatch(const Download& download);

  // The files that hold the two matrices; empty unless the download stores a tied head.
  [[nodiscard]] const std::set<std::string>& files() const { return files_; }

  // Has the stream show this object what it reads of them.
  void attach_to(StreamOptions& stream);
  // False if they differ, and also if this run has not seen all of both.
  [[nodiscard]] bool has_seen_equal_bytes();

 private:
  struct Watched {
    const StoredTensor* tensor = nullptr;
    DigestStream digest;
    std::uint64_t seen_bytes = 0;
  };

  std::set<std::string> files_;
  std::vector<Watched> watched_;  // none, or the head and the embedding
};

}  // namespace checkpoint
