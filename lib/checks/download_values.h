// The checks of a download's values.
#pragma once

#include "base/context.h"
#include "checks/download_hashes.h"
#include "inputs/download/download.h"
#include "pipeline/stream/stream.h"

namespace checkpoint {

// Adds the checks "hashes" and "values", in one pass over the files. Tensors that a conversion
// drops may hold anything. Returns what the hashing showed.
HashResults check_download_content(const Download& download, const Context& context,
                                   Report& report);

// The head and the embedding, if the config ties them and the download stores both. Otherwise
// empty.
std::vector<const StoredTensor*> stored_tied_pair(const Download& download);

// Adds values.untied_head if the download stores a tied head that differs from the embedding.
void check_source_head(const Download& download, const Context& context, Report& report);

// Compares a tied head with the embedding while both stream past, so that neither is read twice.
class TiedHeadWatch {
 public:
  explicit TiedHeadWatch(const Download& download);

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
