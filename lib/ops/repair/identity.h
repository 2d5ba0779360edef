// Checks that a download is the one that a directory was converted from. Repairing from any other
// would produce a model that loads but has wrong weights.
#pragma once

#include <set>
#include <string>

#include "ops/repair/examination.h"

namespace checkpoint {

struct Evidence {
  // The download matched a stored checksum, or at least half of the compared tensors agree.
  bool confirms_source = false;
  // Tensors that differ between the directory and the download, with no checksum to show which is
  // right.
  std::set<std::string> disputed;
};

// Each method throws repair.other_model if what it looks at shows another model or revision.
class IdentityCheck {
 public:
  IdentityCheck(const Directory& directory, const Download& download)
      : directory_(directory), download_(download) {}

  // Returns whether the directory's config must be replaced, because it is unreadable or describes
  // the directory's tensors worse than the download's does.
  [[nodiscard]] bool compare_configs() const;
  // Compares a sample of the shards with the download. This is for a table-only repair, which does
  // not otherwise examine the shards. Returns whether any piece agreed.
  [[nodiscard]] bool compare_sample_of_shards(const Controls& controls, const Tuning& tuning) const;
  // Requires every tensor segment that was read from the download to match its stored checksum.
  // Also throws repair.source_lacks, for damage that the download has no good copy of.
  void require_recorded_bytes(const Target& target, const RecordedDigests& recorded,
                              const Survey& survey) const;
  // Decides from the examination whether the download is the right one. Shards and tables are
  // judged separately: unless a checksum has confirmed the download for that kind of file, at least
  // half of the compared tensors must agree with it.
  [[nodiscard]] Evidence weigh_evidence(const Target& target, const RecordedDigests& recorded,
                                        const Examination& examination) const;

 private:
  [[noreturn]] void refuse(std::vector<std::string> evidence) const;
  void require_majority(std::size_t matching, const std::vector<std::string>& differing,
                        std::string_view what) const;
  [[nodiscard]] bool is_shared_with_download(const ExistingFile& file) const;
  [[nodiscard]] bool config_is_as_converted() const;

  const Directory& directory_;
  const Download& download_;
};

}  // namespace checkpoint
