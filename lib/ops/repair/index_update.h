// The index and the checksums that a repair leaves behind.
#pragma once

#include <optional>
#include <string>

#include "ops/repair/steps.h"

namespace checkpoint {

class IndexUpdate {
 public:
  // If `source` is not null and the index has to be rewritten anyway, the new index records
  // `source` as the directory's origin.
  IndexUpdate(const Directory& directory, const Target& target, const Steps& steps,
              const Download* source);

  // `index` and `checksums` return the file's new text, or nullopt if the file on disk needs no
  // change.
  [[nodiscard]] const std::optional<std::string>& index() const { return new_index_; }
  // Files that are not in the target keep their earlier checksums.
  [[nodiscard]] std::optional<std::string> checksums(const Survey& survey) const;

 private:
  const Directory& directory_;
  const Target& target_;
  const Steps& steps_;
  std::string old_index_;
  std::optional<std::string> new_index_;
};

}  // namespace checkpoint
