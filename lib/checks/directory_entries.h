// Compares the entries of an FTW index with the tensors that the config calls for.
#pragma once

#include <string>
#include <vector>

#include "formats/ftw/index.h"
#include "model/schema/schema.h"
#include "plan/problems.h"

namespace checkpoint {

struct EntryCheck {
  std::vector<TensorFault> problems;
  std::vector<std::string> outdated;       // older converters' forms that the engine refuses
  std::vector<std::string> format_faults;  // mismatches in the index's bank format fields
  bool has_flat_banks = false;
  // Tiled banks are not checked: only GPU libraries know their shapes.
  bool has_tiled_banks = false;

  [[nodiscard]] std::size_t faults() const {
    return problems.size() + outdated.size() + format_faults.size();
  }
};

// Whether today's engine takes the entry for that tensor.
bool is_usable_as(const FtwTensor& entry, const TensorSpec& spec);

// Whether the config calls for a vision tower, and the index has not one tensor of it. That is no
// fault in itself, and `check_entries` passes over it.
bool lacks_tower(const FtwIndex& index, const Schema& schema);

EntryCheck check_entries(const FtwIndex& index, const Schema& schema);

}  // namespace checkpoint
