// The finding codes of the row reader and of table GGUFs.
#pragma once

#include "base/codes.h"

namespace checkpoint::code {

inline constexpr Code kTableNone = usage("table.none");
inline constexpr Code kGgufBadHeader = damage("gguf.bad_header");
inline constexpr Code kGgufNoTable = damage("gguf.no_table");
inline constexpr Code kGgufBadTable = damage("gguf.bad_table");
inline constexpr Code kGgufNewerReader = note("gguf.newer_reader");

}  // namespace checkpoint::code
