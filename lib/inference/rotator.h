// Applies one layer's RoPE on the back end.
#pragma once

#include "inference/blocks.h"
#include "inference/rope_angles.h"

namespace checkpoint::inference {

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
