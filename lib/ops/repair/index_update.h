// The index and the checksums that a repair leaves behind.
#pragma once

#include <optional>
#include <string>

#include "ops/repair/steps.h"

namespace checkpoint {

class Records {
 public:
  Records(FileSystem& fs, const Directory& directory, const std::optional<Checksums>& stored);

  // Nothing if the one on disk says the same. `source` is recorded in an index that changes anyway.
  [[nodiscard]] std::optional<std::string> new_index(FtwIndex index, const Download* source) const;
  // Nothing if those on disk are the same. What was not examined keeps its earlier checksums.
  [[nodiscard]] std::optional<std::string> new_checksums(
      const Target& target, const Survey& survey, const std::vector<FileStep>& steps,
      const std::optional<std::string>& index_text) const;

 private:
  const Directory& directory_;
  const std::optional<Checksums>& stored_;
  std::string index_text_;
};

}  // namespace checkpoint
