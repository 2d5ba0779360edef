#include "inference/blocks/blocks.h"

namespace checkpoint::inference {

std::vector<std::span<const std::uint32_t>> Step::histories() const {
  std::vector<std::span<const std::uint32_t>> all;
  for (const Chunk& chunk : chunks) {
    for (std::size_t end = chunk.start + 1; end <= chunk.end(); ++end)
      all.push_back(chunk.sequence.first(end));
  }
  return all;
}

void append_to_cache(Workspace& workspace, const Step& step, Dims row, Grid rows, Grid cache) {
  for (const Chunk& chunk : step.chunks) {
    workspace.copy({chunk.tokens, row.groups, row.width}, chunk.of(rows),
                   chunk.in_cache(cache).from_token(chunk.start));
  }
}

void forget_at_start(Workspace& workspace, const Chunk& chunk, Dims dims, Grid state) {
  if (chunk.start == 0 && chunk.slot > 0) workspace.scale(dims, state, 0);
}

}  // namespace checkpoint::inference
