// Latent attention; see LatentAttention in model/architecture/mixers.h.
//
// Only the latent vectors are cached, since all heads' keys and values would take fifty times the
// memory. Each query is therefore carried into the latent space, by the transpose of its head's
// key matrix, and the attention's output is carried out of it by the value matrix.
#include <cmath>

#include "inference/blocks/sparse_keys.h"

namespace checkpoint::inference {
namespace {

// Runs a LatentIndexer.
class TokenChooser {
 public:
  TokenChooser(ModelState& model, const LatentIndexer& indexer)
      : workspace_(model.workspace),
        width_(indexer.queries.width),
        key_(workspace_.load(indexer.key)),
        norm_(workspace_.load(indexer.key_norm.norm)),
        bias_(workspace_.load(indexer.key_norm.bias)),
        pooler_(workspace_, indexer.pooling, width_),
        chooser_(share_keys(model, indexer.pooling), indexer.queries) {}

  void choose(const Step& step, Grid latent, Grid in) {
    const Dims one{step.tokens, 1, width_};
    const Grid keys = workspace_.apply(key_, step.tokens, in);
    workspace_.run(kernels::Center{one, keys});
    workspace_.normalize(norm_, one, keys, keys);
    workspace_.add(one, bias_, keys);
    chooser_.rotator().rotate(step, one, keys);
    pooler_.append(step, keys, in);
    chooser_.choose(step, latent, in);
  }

 private:
  ModelState& share_keys(ModelState& model, const Pooling& pooling) const {
    model.shared_keys = {.index_keys = pooler_.cache(), .key_tokens = pooling.tokens};
    return model;
  }

  Workspace& workspace_;
  std::size_t width_;
  LoadedLinear key_;
  LoadedNorm norm_;
  Grid bias_;
  Pooler pooler_;
  KeyChooser chooser_;
};

class LatentBlock final : public Block {
 public:
  LatentBlock(ModelState& model, const LatentAttention& attention)
      : workspace_(model.workspace),
        heads_(attention.heads),
        shape_(attention.shape),
        key_width_(shape_.key_value_rank + shape_.rotary_width),
        rotator_(model, attention.rope),
        query_down_(workspace_.load(attention.query_down)),
        query_norm_(workspace_.load(attention.query_norm)),
        query_up_(workspace_.load(attention.query_up)),
        key_down_(workspace_.load(attention.key_value_down)),
        key_norm_(workspace_.load(attention.key_value_norm)),
        cache_(workspace_.reserve(workspace_.capacity(), key_width_)) {
    const Weight up = workspace_.store().matrix(attention.key_value_up);
    for (std::size_t head = 0; head < heads_; ++head) {
      const std::size_t first = head * (shape_.plain_width + shape_.value_width);
      into_latent_.push_back(workspace_.store().transposed(up.rows(first, shape_.plain_width)));
      out_of_latent_.push_back(up.rows(first + shape_.plain_width, shape_.value_width));
    }
    output_ = workspace_.load(attention.output);
    if (attention.indexer) chooser_.emplace(model, *attention.indexer);
    choice_ = model.shared_keys.choice;
  }

  Grid apply(const Step& step, Grid in) override {
    const std::size_t tokens = step.tokens;
    const std::size_t rank = shape_.key_value_rank;
    const Grid latent = workspace_.apply(query_down_, tokens, in);
    workspace_.normalize(query_norm_, {tokens, 1, shape_.query_rank}, latent, latent);
    const Grid queries = make_queries(step, latent);

    const Grid keys = workspace_.apply(key_down_, tokens, in);
    workspace_.normalize(key_norm_, {tokens, 1, rank}, keys, keys);
    rotator_.rotate(step, {tokens, 1, key_width_}, keys);
    append_to_cache(workspace_, step, {1, 1, key_width_}, keys, cache_);
    if (chooser_) chooser_->choose(step, latent, in);

    const Grid mixed = scratch_heads(tokens, rank);
    const float scale = 1 / std::sqrt(static_cast<float>(shape_.plain_width + shape_.rotary_width));
    for (const Chunk& chunk : step.chunks) {
      workspace_.run(kernels::Attend{{chunk.tokens, heads_, key_width_},
                                     chunk.start,
                                     heads_,
                                     0,
                                     chunk.of(queries),
                                     chunk.in_cache(cache_),
                                     chunk.in_cache(cache_),
                                     chunk.of(mixed),
                                     rank,
                                     scale,
                                     nullptr,
                                     choice_.of(chunk),
                                     choice_.key_tokens});
    }
    const Grid values = scratch_heads(tokens, shape_.value_width);
    workspace_.apply_to_groups(out_of_latent_, tokens, mixed, values);
    return workspace_.apply(output_, tokens, values);
  }

 private:
  Grid scratch_heads(std::size_t tokens, std::size_t width) {
    return workspace_.scratch(tokens, heads_ * width).grouped(width);
  }

  // Each head's query in the layout of the cache: its latent part, and then its rotated part.
  Grid make_queries(const Step& step, Grid latent) {
    const std::size_t width = shape_.plain_width + shape_.rotary_width;
    const Grid own = workspace_.apply(query_up_, step.tokens, latent).grouped(width);
    rotator_.rotate(step, {step.tokens, heads_, width}, own);
    const Grid queries = scratch_heads(step.tokens, key_width_);
    workspace_.apply_to_groups(into_latent_, step.tokens, own, queries);
    workspace_.copy({step.tokens, heads_, shape_.rotary_width}, own.from_value(shape_.plain_width),
                    queries.from_value(shape_.key_value_rank));
    return queries;
  }

  Workspace& workspace_;
  std::size_t heads_;
  LatentShape shape_;
  std::size_t key_width_;
  Rotator rotator_;
  LoadedLinear query_down_;
  LoadedNorm query_norm_;
  LoadedLinear query_up_;
  LoadedLinear key_down_;
  LoadedNorm key_norm_;
  Grid cache_;
  std::vector<Weight> into_latent_;  // these two have a matrix for each head
  std::vector<Weight> out_of_latent_;
  LoadedLinear output_;
  std::optional<TokenChooser> chooser_;
  Choice choice_;
};

}  // namespace

std::unique_ptr<Block> make_block(ModelState& model, const LatentAttention& attention) {
  return std::make_unique<LatentBlock>(model, attention);
}

}  // namespace checkpoint::inference
