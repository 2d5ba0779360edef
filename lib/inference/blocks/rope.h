// RoPE: the angles by which it rotates queries and keys (see model/rope.h), and their use on the
// back end.
#pragma once

#include <vector>

#include "inference/blocks/blocks.h"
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

// In each method, `heads.width` is that of a whole head. A Rope of width 0 does nothing.
class Rotator {
 public:
  Rotator(ModelState& model, const Rope& rope);

  void rotate(const Step& step, Dims heads, Grid values) const;
  void rotate_back(const Step& step, Dims heads, Grid values) const;
  // For keys that stand for blocks of `block` tokens, from block `first` on. Each is placed at its
  // first token.
  void rotate_blocks(std::size_t first, std::size_t block, Dims heads, Grid values) const;

 private:
  void run(Dims heads, Grid values, Grid angles, float direction) const;

  Workspace& workspace_;
  const Rope& rope_;
  std::size_t number_ = 0;  // in Step::angles
};

}  // namespace checkpoint::inference
