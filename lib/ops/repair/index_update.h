// The index and the checksums that a repair leaves behind.
#pragma once

#include <optional>
#include <string>

#include "ops/repair/ledger.h"
#include "ops/repair/steps.h"

namespace checkpoint {

class IndexUpdate {
 public:
  // With `table_only` the index's entries were not examined, so their checksums are kept.
  IndexUpdate(const Directory& directory, const Donor& donor, const Target& target,
              const Steps& steps, const Ledger& ledger, bool table_only);

  // `index` and `checksums` return the file's new text, or nullopt if the file on disk needs no
  // change.
  [[nodiscard]] const std::optional<std::string>& index() const { return new_index_; }
  // Files that are not in the target keep their earlier checksums.
  [[nodiscard]] std::optional<std::string> checksums(const Survey& survey) const;

 private:
  [[nodiscard]] std::vector<FileChecksums> new_file_checksums(const Survey& survey) const;

  const Directory& directory_;
  const Target& target_;
  const Steps& steps_;
  const Ledger& ledger_;
  bool table_only_;
  bool is_donor_a_download_;
  bool is_index_as_recorded_;
  std::string old_index_;
  std::optional<std::string> new_index_;
};

}  // namespace checkpoint
