// Attention over cached keys and values, and the indexer that makes it sparse.
#include "inference/blocks.h"

namespace checkpoint::inference {
namespace {

// Chooses the blocks of earlier tokens that each token attends to.
class Indexer {
 public:
  Indexer(Workbench& bench, const std::string& module)
      : bench_(bench),
        shape_(*bench.settings().indexer),
        projection_(bench.store().matrix(
            module + ".index_qk_proj", (shape_.heads + 1) * shape_.width, bench.settings().hidden)),
        query_norm_(bench.load(module + ".q_layernorm.weight", shape_.width)),
        key_norm_(bench.load(module + ".k_layernorm.weight", shape_.width)),
        keys_(bench.reserve(bench.capacity(), shape_.width)) {}

  // Absent while every block fits the budget.
  Grid choose(const Step& step, Grid in) {
    const Grid queries = bench_.multiply(projection_, step.tokens, in).grouped(shape_.width);
    bench_.copy({step.tokens, 1, shape_.width}, queries.from_value(shape_.heads * shape_.width),
                keys_.from_token(step.start));
    const std::size_t blocks = (step.start + step.tokens) / shape_.block;
    if (blocks <= shape_.budget) return {};

    const Dims heads{step.tokens, shape_.heads, shape_.width};
    bench_.normalize(heads, queries, query_norm_, queries);
    bench_.run(kernels::Rotate{
        {step.tokens, shape_.heads, bench_.settings().rope.width()}, queries, step.angles});
    const Grid keys = block_keys(blocks, step.length);
    const Grid scores = bench_.scratch(step.tokens, blocks);
    const Grid chosen = bench_.scratch(step.tokens, blocks);
    bench_.run(kernels::ChooseBlocks{heads, step.start, shape_.block, shape_.budget, queries, keys,
                                     scores, chosen});
    return chosen;
  }

 private:
  // The mean of each block's keys, as if it stood at the block's first position.
  Grid block_keys(std::size_t blocks, std::size_t length) {
    const Dims dims{blocks, 1, shape_.width};
    const Grid means = bench_.scratch(blocks, shape_.width);
    for (std::size_t member = 0; member < shape_.block; ++member) {
      const Grid members{keys_.at(member), shape_.block * shape_.width};
      bench_.run(
          kernels::Blend{dims, members, means, member > 0, 1 / static_cast<float>(shape_.block)});
    }
    bench_.normalize(dims, means, key_norm_, means);
    const Rope& rope = bench_.settings().rope;
    const Grid angles = bench_.upload(rope.angles(0, blocks, shape_.block, length), rope.width());
    bench_.run(kernels::Rotate{{blocks, 1, rope.width()}, means, angles});
    return means;
  }

  Workbench& bench_;
  IndexerSettings shape_;
  Weight projection_;
  Grid query_norm_;
  Grid key_norm_;
  Grid keys_;  // [position, width], as projected
};

class AttentionBlock final : public Block {
 public:
  AttentionBlock(Workbench& bench, const std::string& module, std::size_t window)
      : bench_(bench),
        heads_(bench.settings().attention.heads),
        window_(window),
        gated_(bench.settings().attention.gated),
        query_step_(heads_.width * (gated_ ? 2 : 1)),
        keys_(reserve_cache()),
        values_(reserve_cache()) {
    const ModelSettings& model = bench.settings();
    const std::size_t rows = heads_.query * query_step_ + 2 * heads_.key_value * heads_.width;
    input_ = bench.store().matrix(module + ".qkv_proj", rows, model.hidden);
    output_ = bench.store().matrix(module + ".o_proj", model.hidden, heads_.query * heads_.width);
    if (model.attention.qkv_bias == Bias::kPresent) {
      bias_ = bench.load(module + ".qkv_proj.bias", rows);
    }
    if (model.attention.qk_norm) {
      query_norm_ = bench.load(module + ".q_norm.weight", heads_.width);
      key_norm_ = bench.load(module + ".k_norm.weight", heads_.width);
    }
    if (model.indexer) indexer_.emplace(bench, module + ".indexer");
  }

  Grid apply(const Step& step, Grid in) override {
    const Dims query_heads{step.tokens, heads_.query, heads_.width};
    const Dims key_heads{step.tokens, heads_.key_value, heads_.width};
    const Grid joined = bench_.multiply(input_, step.tokens, in);
    if (bias_.data != nullptr) bench_.add({step.tokens, 1, input_.matrix.rows}, bias_, joined);
    const Grid queries = joined.grouped(query_step_);
    const Grid keys = joined.from_value(heads_.query * query_step_).grouped(heads_.width);
    place(query_heads, queries, query_norm_, step);
    place(key_heads, keys, key_norm_, step);
    bench_.copy(key_heads, keys, keys_.from_token(step.start));
    bench_.copy(key_heads, keys.from_value(heads_.key_value * heads_.width),
                values_.from_token(step.start));

    const Grid mixed =
        bench_.scratch(step.tokens, heads_.query * heads_.width).grouped(heads_.width);
    kernels::Attend attend{query_heads, step.start, heads_.query / heads_.key_value,
                           window_,     queries,    keys_,
                           values_,     mixed};
    if (indexer_) {
      attend.chosen = indexer_->choose(step, in);
      attend.block = bench_.settings().indexer->block;
    }
    bench_.run(attend);
    if (gated_) {
      bench_.run(kernels::Blend{query_heads, mixed, mixed, false, 1, Gate::kSigmoid,
                                queries.from_value(heads_.width)});
    }
    return bench_.multiply(output_, step.tokens, mixed);
  }

 private:
  // [head, position, width], so that a head's keys are read in one run.
  Grid reserve_cache() {
    return bench_.reserve(heads_.key_value * bench_.capacity(), heads_.width)
        .grouped(bench_.capacity() * heads_.width);
  }

  // Normalizes the heads, if the family does, and turns them to their position.
  void place(Dims heads, Grid values, Grid norm, const Step& step) {
    if (norm.data != nullptr) bench_.normalize(heads, values, norm, values);
    heads.width = bench_.settings().rope.width();
    bench_.run(kernels::Rotate{heads, values, step.angles});
  }

  Workbench& bench_;
  Heads heads_;
  std::size_t window_;
  bool gated_;
  std::size_t query_step_;  // a gate follows each head's query
  Grid keys_;
  Grid values_;
  Weight input_;
  Weight output_;
  Grid bias_;
  Grid query_norm_;
  Grid key_norm_;
  std::optional<Indexer> indexer_;
};

}  // namespace

std::unique_ptr<Block> make_attention(Workbench& bench, const std::string& module,
                                      std::size_t window) {
  return std::make_unique<AttentionBlock>(bench, module, window);
}

}  // namespace checkpoint::inference
