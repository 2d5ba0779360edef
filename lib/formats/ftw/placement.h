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

}  // namespace checkpoint
