// The finding codes of packing and comparing tables.
#pragma once

#include "base/codes.h"

namespace checkpoint::code {

inline constexpr Code kPackScaledBf16 = unable("pack.scaled_bf16");
inline constexpr Code kPackBadScale = damage("pack.bad_scale");
inline constexpr Code kPackWidth = warning("pack.width");
inline constexpr Code kCompareShape = damage("compare.shape");
inline constexpr Code kCompareRowsDiffer = damage("compare.rows_differ");
inline constexpr Code kCompareNoRows = unable("compare.no_rows");

}  // namespace checkpoint::code
