// Attention over cached keys and values, and the indexer that makes it sparse.
#include <algorithm>

#include "inference/blocks.h"
#include "inference/rope_angles.h"

namespace checkpoint::inference {
namespace {

// Runs a BlockIndexer: chooses the blocks of earlier tokens that each token attends to.
class BlockChooser {
 public:
  BlockChooser(Workspace& workspace, const BlockIndexer& indexer, const Rope& rope)
      : workspace_(workspace),
        indexer_(indexer),
        rope_(rope),
        query_key_(workspace.load(indexer.query_key)),
        query_norm_(workspace.load(indexer.query_norm)),
        key_norm_(workspace.load(indexer.key_norm)),
        keys_(workspace.reserve(workspace.capacity(), indexer.head_width)) {}

  // Returns a grid for Attend::chosen. While there are so few blocks that all would be chosen, its
  // data is null.
  Grid choose(const Step& step, Grid angles, Grid in) {
    const Dims heads{step.tokens, indexer_.query_heads, indexer_.head_width};
    const Grid queries = workspace_.apply(query_key_, step.tokens, in).grouped(heads.width);
    workspace_.copy({step.tokens, 1, heads.width}, queries.from_value(heads.groups * heads.width),
                    keys_.from_token(step.start));
    const std::size_t blocks = (step.start + step.tokens) / indexer_.block_tokens;
    if (blocks <= indexer_.chosen_blocks) return {};

    workspace_.normalize(query_norm_, heads, queries, queries);
    workspace_.run(kernels::Rotate{{step.tokens, heads.groups, rope_.width}, queries, angles});
    const Grid keys = block_keys(blocks);
    const Grid scores = workspace_.scratch(step.tokens, blocks);
    const Grid chosen = workspace_.scratch(step.tokens, blocks);
    workspace_.run(kernels::ChooseBlocks{heads, step.start, indexer_.block_tokens,
                                         indexer_.chosen_blocks, queries, keys, scores, chosen});
    return chosen;
  }

 private:
  // A block's key is the mean of its tokens' keys, normalized and rotated to its first position.
  Grid block_keys(std::size_t blocks) {
    const std::size_t block_tokens = indexer_.block_tokens;
    const Dims dims{blocks, 1, indexer_.head_width};
    const Grid means = workspace_.scratch(blocks, dims.width);
    for (std::size_t member = 0; member < block_tokens; ++member) {
      const Grid members{keys_.at(member), block_tokens * dims.width};
      const auto write = member == 0 ? kernels::Write::kAssign : kernels::Write::kAccumulate;
      workspace_.run(
          kernels::ScaleAndGate{dims, members, means, write, 1 / static_cast<float>(block_tokens)});
    }
    workspace_.normalize(key_norm_, dims, means, means);
    const Grid angles = workspace_.upload(
        rope_angles(rope_, {.count = blocks, .stride = block_tokens}), rope_.width);
    workspace_.run(kernels::Rotate{{blocks, 1, rope_.width}, means, angles});
    return means;
  }

  Workspace& workspace_;
  const BlockIndexer& indexer_;
  const Rope& rope_;
  LoadedLinear query_key_;
  LoadedNorm query_norm_;
  LoadedNorm key_norm_;
  Grid keys_;  // [position, head_width], before the norm and RoPE
};

// Returns the position of `rope` in the list, adding it if it is new.
std::size_t register_rope(std::vector<Rope>& ropes, const Rope& rope) {
  const auto position = static_cast<std::size_t>(std::ranges::find(ropes, rope) - ropes.begin());
  if (position == ropes.size()) ropes.push_back(rope);
  return position;
}

class AttentionBlock final : public Block {
 public:
  AttentionBlock(BlockContext& context, const Attention& attention)
      : workspace_(context.workspace),
        attention_(attention),
        rope_number_(register_rope(context.ropes, attention.rope)),
        keys_(reserve_cache()),
        values_(reserve_cache()),
        input_(workspace_.load(attention.query_key_value)),
        output_(workspace_.load(attention.output)) {
    if (attention.query_norm) query_norm_ = workspace_.load(*attention.query_norm);
    if (attention.key_norm) key_norm_ = workspace_.load(*attention.key_norm);
    if (attention.indexer) chooser_.emplace(workspace_, *attention.indexer, attention.rope);
  }

  Grid apply(const Step& step, Grid in) override {
    const Heads& heads = attention_.heads;
    const Dims query_heads{step.tokens, heads.query, heads.width};
    const Dims key_heads{step.tokens, heads.key_value, heads.width};
    const std::size_t query_stride = heads.width * (attention_.gated ? 2 : 1);
    const Grid angles = step.angles[rope_number_];

    const Grid projected = workspace_.apply(input_, step.tokens, in);
    const Grid queries = projected.grouped(query_stride);
    const Grid keys = projected.from_value(heads.query * query_stride).grouped(heads.width);
    const Grid values = keys.from_value(heads.key_value * heads.width);
    normalize_and_rotate(query_norm_, query_heads, queries, angles);
    normalize_and_rotate(key_norm_, key_heads, keys, angles);
    workspace_.copy(key_heads, keys, keys_.from_token(step.start));
    workspace_.copy(key_heads, values, values_.from_token(step.start));

    const Grid mixed =
        workspace_.scratch(step.tokens, heads.query * heads.width).grouped(heads.width);
    const std::size_t heads_per_key = heads.query / heads.key_value;
    kernels::Attend attend{query_heads, step.start, heads_per_key, attention_.window,
                           queries,     keys_,      values_,       mixed};
    if (chooser_) {
      attend.chosen = chooser_->choose(step, angles, in);
      attend.block = attention_.indexer->block_tokens;
    }
    workspace_.run(attend);
    if (attention_.gated) {
      workspace_.apply_gate(query_heads, mixed, Gate::kSigmoid, queries.from_value(heads.width));
    }
    return workspace_.apply(output_, step.tokens, mixed);
  }

 private:
  // The cache is laid out as [head, position, width], so that each head's keys are contiguous.
  Grid reserve_cache() {
    const Heads& heads = attention_.heads;
    return workspace_.reserve(heads.key_value * workspace_.capacity(), heads.width)
        .grouped(workspace_.capacity() * heads.width);
  }

  void normalize_and_rotate(const std::optional<LoadedNorm>& norm, Dims heads, Grid values,
                            Grid angles) {
    if (norm) workspace_.normalize(*norm, heads, values, values);
    heads.width = attention_.rope.width;
    workspace_.run(kernels::Rotate{heads, values, angles});
  }

  Workspace& workspace_;
  const Attention& attention_;
  std::size_t rope_number_;  // in Step::angles
  Grid keys_;
  Grid values_;
  LoadedLinear input_;
  LoadedLinear output_;
  std::optional<LoadedNorm> query_norm_;
  std::optional<LoadedNorm> key_norm_;
  std::optional<BlockChooser> chooser_;
};

}  // namespace

std::unique_ptr<Block> make_block(BlockContext& context, const Attention& attention) {
  return std::make_unique<AttentionBlock>(context, attention);
}

}  // namespace checkpoint::inference
