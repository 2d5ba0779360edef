// Findings that only the values of a source tensor can give.
#pragma once

#include "base/codes.h"

namespace checkpoint::code {

inline constexpr Code kTensorBadValue = damage("tensor.bad_value");

}  // namespace checkpoint::code
