// The vision tower of the Qwen families, and the wrapper that it puts around the text model.
#pragma once

#include "model/schema/builder.h"

namespace checkpoint {

// To be called first: it settles how the download names its tensors.
void map_qwen_wrapper(SchemaBuilder& builder);
// Nothing for a text-only class or config. `usual_taps` is the number of blocks whose output also
// goes to the text model, where the config does not list them.
void add_qwen_vision(SchemaBuilder& builder, std::uint64_t usual_taps = 0);

}  // namespace checkpoint
