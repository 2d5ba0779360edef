// The tokenizer's finding codes.
#pragma once

#include "base/codes.h"

namespace checkpoint::code {

inline constexpr Code kTokenizerDamaged = damage("tokenizer.damaged");
inline constexpr Code kUnsupportedTokenizer = unable("unsupported.tokenizer");

}  // namespace checkpoint::code
