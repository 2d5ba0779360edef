#pragma once

#include <string_view>

namespace checkpoint {

// "major.minor.patch"
std::string_view version();

}  // namespace checkpoint
