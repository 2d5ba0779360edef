// Transforms that dequantize a matrix, for modules that the engine serves only unquantized.
#pragma once

#include "model/transforms/scales.h"

namespace checkpoint {

// Operands: E4M3 codes, then one scale for each block of the given size, or one for all.
// Scales stored as U8 are powers of two.
TransformPtr dequantize_fp8(std::uint64_t columns, std::uint64_t block_rows,
                            std::uint64_t block_columns);
// Operands: pairs of E2M1 codes, an E4M3 scale for each 16 of them, and one global scale.
TransformPtr dequantize_nvfp4(std::uint64_t columns, ScaleStorage global);

}  // namespace checkpoint
