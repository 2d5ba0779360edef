// Adds one layer's routed experts to a schema as banks. A bank is one tensor that holds the same
// matrix, or the same scales, of every expert of the layer.
#pragma once

#include "model/architecture.h"
#include "model/schema/builder.h"

namespace checkpoint {

// For downloads that name the gate, up and down matrices w1, w3 and w2.
Experts with_numbered_names(Experts experts);

// A download may store unquantized experts one by one, or stacked as gate_up_proj and down_proj.
// Layers must be added in their order.
void add_expert_banks(SchemaBuilder& builder, const Experts& experts);

}  // namespace checkpoint
