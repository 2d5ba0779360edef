// A config can tie the output head to the embedding, while the files still hold a head. The engine
// then ignores that head. This is harmless if it is a copy, but if it was trained apart, as LoRA's
// modules_to_save does, the engine serves another model than transformers loads.
#pragma once

#include "base/context.h"
#include "base/findings.h"
#include "values/tensor_map.h"

namespace checkpoint {

// Compares the two matrices, if `map` has both, and adds values.untied_head if they differ.
// `fix` says how to untie them.
void check_tied_head(const TensorMap& map, std::string_view head, std::string_view embedding,
                     const Fix& fix, const Context& context, Report& report);

}  // namespace checkpoint
