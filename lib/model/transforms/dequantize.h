// Transforms that dequantize a matrix, for modules that the engine serves only unquantized.
#pragma once

#include "model/transforms/scales.h"
#include "model/transforms/transform.h"

namespace checkpoint {

// Operands: E4M3 codes, then one scale for each block of the given size, or one for all.
// Scales stored as U8 are powers of two.
TransformPtr dequantize_fp8(std::uint64_t columns, std::uint64_t block_rows,
                            std::uint64_t block_columns);
// Operands: pairs of E2M1 codes, an E4M3 scale for each 16 of them, and one global scale.
TransformPtr dequantize_nvfp4(std::uint64_t columns, ScaleStorage global);

// The transform that turns an NVFP4 PLE table into BF16, which the engine can read.

// Operands: pairs of E2M1 codes, and an E4M3 scale for each 16 of them. Their products have at
// most six significant bits, so BF16 holds them exactly.
TransformPtr widen_nvfp4_groups();

}  // namespace checkpoint
