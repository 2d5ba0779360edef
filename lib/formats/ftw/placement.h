// Whether an index's entries can be read where it says they are.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/ftw/index.h"

namespace checkpoint {

struct Placement {
  std::vector<std::string> shard_faults;             // with any of these, no entry can be trusted
  std::map<std::size_t, std::string> tensor_faults;  // by place in the index

  [[nodiscard]] bool is_sound() const { return shard_faults.empty() && tensor_faults.empty(); }
};

Placement check_placement(const FtwIndex& index);

// Older converters wrote one entry for all layers of a bank. Gives an entry for each layer in its
// place, not necessarily aligned, and leaves all others as they are.
std::vector<FtwTensor> split_flat_banks(const std::vector<FtwTensor>& tensors,
                                        std::uint64_t layers);

}  // namespace checkpoint
