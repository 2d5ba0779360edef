// Checks that an index's offsets and sizes are consistent: aligned, within the shards, and free of
// overlaps.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/ftw/index.h"

namespace checkpoint {

struct Placement {
  std::vector<std::string> shard_faults;  // if there are any, the tensors are not checked
  std::map<std::size_t, std::string> tensor_faults;  // keyed by position in FtwIndex::tensors

  [[nodiscard]] bool is_sound() const { return shard_faults.empty() && tensor_faults.empty(); }
};

Placement check_placement(const FtwIndex& index);
// The entries without a fault. There are none if the list of shards has a fault.
std::vector<FtwTensor> readable_entries(const FtwIndex& index);

}  // namespace checkpoint
