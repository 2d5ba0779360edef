// The smoke inference's finding codes.
#pragma once

#include "base/codes.h"

namespace checkpoint::code {

inline constexpr Code kSmokeNotFinite = damage("smoke.not_finite");
inline constexpr Code kSmokeUnexpected = damage("smoke.unexpected");
inline constexpr Code kSmokeForeignTokenizer = damage("smoke.foreign_tokenizer");
inline constexpr Code kSmokePerplexity = warning("smoke.perplexity");
inline constexpr Code kSmokeNoGpu = unable("smoke.no_gpu");

}  // namespace checkpoint::code
