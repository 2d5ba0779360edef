// An index's entries against what a config calls for.
#pragma once

#include <string>
#include <vector>

#include "formats/ftw/index.h"
#include "model/schema/schema.h"
#include "plan/problems.h"

namespace checkpoint {

struct EntryCheck {
  std::vector<TensorFault> problems;
  std::vector<std::string> outdated;       // forms of older converters that the engine refuses
  std::vector<std::string> format_faults;  // of what the index says about its banks
  bool has_flat_banks = false;
  bool has_tiled_banks = false;  // whose shapes only GPU libraries know, so they were not checked

  [[nodiscard]] std::size_t faults() const {
    return problems.size() + outdated.size() + format_faults.size();
  }
};

EntryCheck check_entries(const FtwIndex& index, const Schema& schema);

}  // namespace checkpoint
