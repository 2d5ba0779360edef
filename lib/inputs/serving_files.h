#pragma once

#include <string_view>

namespace checkpoint {

// Whether the engine or transformers reads a file of this name, if it is there.
bool is_read_when_serving(std::string_view name);
// A wider class, by the kind of file. Losing any other, such as a README, changes no answer.
bool may_matter_when_serving(std::string_view name);

}  // namespace checkpoint
