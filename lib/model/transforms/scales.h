// Transforms that cast or rearrange values, mostly quantization scales. Those that compute with
// numbers write BF16 or F32.
#pragma once

#include "model/transforms/transform.h"

namespace checkpoint {

// Some dialects store the inverse of the scale that the engine multiplies by.
enum class ScaleStorage { kAsIs, kReciprocal };

// Casts each value. If the operand has only one, it is repeated to fill the output.
TransformPtr cast_values(ScaleStorage stored = ScaleStorage::kAsIs);
// Each operand is a single value, and the output is the largest of them.
TransformPtr largest_value(ScaleStorage stored);
// Casts rows of `width` values, and pads each with zeros to `padded_width`.
TransformPtr pad_rows(std::uint64_t width, std::uint64_t padded_width);
// Copies one-byte power-of-two scales. Throws BadValue if a byte is above `largest`.
TransformPtr bounded_exponents(std::uint8_t largest);

// Turns floats into E8M0, which holds only their exponents. Any that is not exactly a power of two
// is a BadValue.
TransformPtr exponents_of_powers();

// NVIDIA's CSF, which packs the one-byte block scales of an NVFP4 matrix without loss.
//
// Each run of 16 rows has a base byte for every row, then four bits for every scale, which are
// added to the base. Scales that this cannot express are listed as exceptions: 32-bit words that
// have a position in the matrix in their low 24 bits, and the value in the rest.
inline constexpr std::uint64_t kCsfRows = 16;

// Unpacks `rows` by `columns` scales; `columns` must be even. Operands: the runs, then the list of
// exceptions, which must be marked as needed whole.
TransformPtr unpack_csf(std::uint64_t rows, std::uint64_t columns);

// Runs `dequantize`, whose units are rows and whose operands are codes, scales and a global scale,
// on scales that `unpack` first unpacks. Operands: the codes, those of `unpack`, the global scale.
TransformPtr with_unpacked_scales(const TransformPtr& unpack, const TransformPtr& dequantize);

}  // namespace checkpoint
