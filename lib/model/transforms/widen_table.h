// The transform that turns an NVFP4 PLE table into BF16, which the engine can read.
#pragma once

#include "model/transforms/transform.h"

namespace checkpoint {

// Operands: pairs of E2M1 codes, and an E4M3 scale for each 16 of them. Their products have at
// most six significant bits, so BF16 holds them exactly.
TransformPtr widen_nvfp4_groups();

}  // namespace checkpoint
