#pragma once

#include <string_view>

namespace checkpoint {

// Whether the engine or transformers reads a file of this name, if it is there.
bool is_read_when_serving(std::string_view name);

}  // namespace checkpoint
