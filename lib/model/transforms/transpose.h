// Matrices that the engine's kernels read the other way round.
#pragma once

#include "model/transforms/transform.h"

namespace checkpoint {

// The operand, which is needed whole, has `rows` by `columns` elements; a unit is one of its
// columns. Elements of one or two bytes keep their type, and F16 and F32 may become BF16.
TransformPtr transpose(std::uint64_t rows, std::uint64_t columns);

}  // namespace checkpoint
