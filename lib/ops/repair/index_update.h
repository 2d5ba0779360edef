// The index and the checksums that a repair leaves behind.
#pragma once

#include <optional>
#include <string>

#include "ops/repair/steps.h"

namespace checkpoint {

class IndexUpdate {
 public:
  // `source` is recorded as the directory's origin, if it is given and the index changes anyway.
  IndexUpdate(const Directory& directory, const Target& target, const Steps& steps,
              const Download* source);

  // Each is the file's new text, or nothing if the one on disk says the same.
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
