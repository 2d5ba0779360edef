// Changes of type and arrangement, mostly of quantization scales. Numbers become BF16 or F32.
#pragma once

#include "model/transforms/transform.h"

namespace checkpoint {

// Some dialects store the inverse of the scale that the engine multiplies by.
enum class Stored { kAsIs, kReciprocal };

// Value by value. An operand of one value is repeated.
TransformPtr cast_values(Stored stored = Stored::kAsIs);
// One value: the largest of operands that have one each.
TransformPtr largest_value(Stored stored);
// Rows of `width` values, each followed by zeros up to `padded_width`.
TransformPtr pad_rows(std::uint64_t width, std::uint64_t padded_width);
// Power-of-two scales, byte for byte. Throws BadValue at a byte above `largest`.
TransformPtr bounded_exponents(std::uint8_t largest);

}  // namespace checkpoint
