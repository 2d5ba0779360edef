// Whether a download is the one that a directory was converted from. Mending from any other would
// make a model that loads and is wrong.
#pragma once

#include <set>
#include <string>

#include "ops/repair/examination.h"

namespace checkpoint {

struct Evidence {
  bool confirms_source = false;  // some weights could be compared, and most agree
  // Tensors in which the two differ, with no checksum to tell which is right.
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
  // For a repair of the tables alone, which examines no shards. Returns whether any piece agreed.
  [[nodiscard]] bool compare_sample_of_shards(const Controls& controls, const Tuning& tuning) const;
  // Holds what was read from the download to the stored checksums. Also throws repair.source_lacks,
  // for damage that the download cannot mend.
  void require_recorded_bytes(const Target& target, const RecordedDigests& recorded,
                              const Survey& survey) const;
  // Where no checksum has confirmed the download, most of the compared tensors must agree with it.
  [[nodiscard]] Evidence weigh(const Target& target, const RecordedDigests& recorded,
                               const Examination& examination) const;

 private:
  [[noreturn]] void refuse(std::vector<std::string> evidence) const;
  void require_majority(std::size_t alike, const std::vector<std::string>& unlike,
                        std::string_view what) const;
  [[nodiscard]] bool is_shared_with_download(const Existing& file) const;
  [[nodiscard]] bool config_is_as_converted() const;

  const Directory& directory_;
  const Download& download_;
};

}  // namespace checkpoint
