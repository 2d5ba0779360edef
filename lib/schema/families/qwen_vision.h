// The vision tower of the Qwen families, and the wrapper that it puts around the text model.
#pragma once

#include "schema/builder.h"

namespace checkpoint {

// To be called first: it settles how the download names its tensors.
void map_qwen_wrapper(SchemaBuilder& builder);
// Nothing for a text-only class or config.
void add_qwen_vision(SchemaBuilder& builder);

}  // namespace checkpoint
