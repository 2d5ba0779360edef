// One layer's routed experts, as the banks that the engine's kernels read.
#pragma once

#include <string>

#include "model/schema/builder.h"

namespace checkpoint {

struct Experts {
  std::string module;
  std::uint64_t count = 0;
  std::uint64_t hidden = 0;
  std::uint64_t width = 0;
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

// For downloads that call gate, up and down w1, w3 and w2.
Experts with_numbered_names(Experts experts);

// Unquantized experts may come one by one, or stacked as gate_up_proj and down_proj.
void add_expert_banks(SchemaBuilder& builder, const Experts& experts);

}  // namespace checkpoint
