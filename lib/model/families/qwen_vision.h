// The vision tower of the Qwen families, and the wrapper that it puts around the text model.
#pragma once

#include "model/schema/builder.h"

namespace checkpoint {

struct StartNeeds;

// Tells the builder how the download names the text model and the tower. Call it first.
void map_qwen_wrapper(SchemaBuilder& builder);
// Adds the tower, or drops it for a text-only class or config. A tap is a block whose output also
// goes to the text model; `default_taps` is their number if the config does not list them.
void add_qwen_vision(SchemaBuilder& builder, std::uint64_t default_taps = 0);
// Returns whether the config describes a tower that the engine builds.
bool check_qwen_tower_start(StartNeeds& needs);

}  // namespace checkpoint
