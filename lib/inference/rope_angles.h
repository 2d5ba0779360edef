// The angles by which RoPE rotates queries and keys; see model/rope.h.
#pragma once

#include <vector>

#include "model/rope.h"

namespace checkpoint::inference {

// `count` positions in the sequence: first, first + stride, and so on.
struct Positions {
  std::size_t first = 0;
  std::size_t count = 0;
  std::size_t stride = 1;
};

// Returns `rope.width` values for each position: the cosine of each pair's angle, then the sines.
std::vector<float> rope_angles(const Rope& rope, Positions positions);

}  // namespace checkpoint::inference
