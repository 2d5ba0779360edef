// Finds NaN and infinity among stored numbers, at the speed of memory.
#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/dtype.h"

namespace checkpoint {

struct NonFinite {
  std::size_t index = 0;  // of the element
  bool is_infinity = false;
};

// Returns the first such element of `stored`, which holds whole elements and need not be aligned.
// A type that has neither, such as an integer or FP4, costs nothing.
std::optional<NonFinite> find_non_finite(DType type, Bytes stored);

}  // namespace checkpoint
