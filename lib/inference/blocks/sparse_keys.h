// What latent and compressed attention share: pooling tokens into keys, and choosing among keys.
#pragma once

#include "inference/blocks/rope.h"

namespace checkpoint::inference {

// The blocks that a chunk completes.
struct NewBlocks {
  std::size_t first = 0;
  std::size_t count = 0;
  Grid rows;  // in the cache of the Pooler

  [[nodiscard]] Grid in_cache(const Chunk& chunk, Grid cache, std::size_t block) const {
    return chunk.in_cache(cache, block).from_token(first);
  }
};

// Runs a Pooling, and keeps its result for every complete block.
class Pooler {
 public:
  // `width` is that of the result.
  Pooler(Workspace& workspace, const Pooling& pooling, std::size_t width);

  [[nodiscard]] Grid cache() const { return pooled_; }
  // Takes the step's `values`, whose gates come from `in`. Returns an entry for each chunk. The
  // caller may change these rows.
  std::vector<NewBlocks> append(const Step& step, Grid values, Grid in);

 private:
  Workspace& workspace_;
  const Pooling& pooling_;
  std::size_t width_;
  std::size_t token_width_;
  std::optional<LoadedLinear> gate_;
  Grid place_bias_;
  Grid values_;  // these two have a row for each position, and only exist with a gate
  Grid gates_;
  Grid pooled_;
};

// Runs IndexQueries on the index keys in `model.shared_keys`, and records its Choice there.
class KeyChooser {
 public:
  KeyChooser(ModelState& model, const IndexQueries& indexer,
             const std::optional<Candidates>& candidates = {});

  [[nodiscard]] const Rotator& rotator() const { return rotator_; }
  // `latent` is the attention's low-rank query.
  void choose(const Step& step, Grid latent, Grid in);

 private:
  void choose_in(const Chunk& chunk, Grid queries, Grid weights);

  Workspace& workspace_;
  const IndexQueries& indexer_;
  Rotator rotator_;
  LoadedLinear queries_;
  LoadedLinear weights_;
  bool makes_candidates_;
  SharedKeys shared_;
};

}  // namespace checkpoint::inference
