#include "inference/rotator.h"

#include <algorithm>

namespace checkpoint::inference {

Rotator::Rotator(ModelState& model, const Rope& rope) : workspace_(model.workspace), rope_(rope) {
  if (rope.width == 0) return;
  std::vector<Rope>& ropes = model.ropes;
  number_ = static_cast<std::size_t>(std::ranges::find(ropes, rope) - ropes.begin());
  if (number_ == ropes.size()) ropes.push_back(rope);
}

void Rotator::run(Dims heads, Grid values, Grid angles, float direction) const {
  workspace_.run(kernels::Rotate{{heads.tokens, heads.groups, rope_.width},
                                 values.from_value(rope_.is_at_end ? heads.width - rope_.width : 0),
                                 angles,
                                 rope_.pairs_neighbours,
                                 direction});
}

void Rotator::rotate(const Step& step, Dims heads, Grid values) const {
  if (rope_.width > 0) run(heads, values, step.angles[number_], 1);
}

void Rotator::rotate_back(const Step& step, Dims heads, Grid values) const {
  if (rope_.width > 0) run(heads, values, step.angles[number_], -1);
}

void Rotator::rotate_blocks(std::size_t first, std::size_t block, Dims heads, Grid values) const {
  if (rope_.width == 0) return;
  const Positions positions{.first = first * block, .count = heads.tokens, .stride = block};
  run(heads, values, workspace_.upload(rope_angles(rope_, positions), rope_.width), 1);
}

}  // namespace checkpoint::inference
