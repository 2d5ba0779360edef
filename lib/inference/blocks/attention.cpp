// Attention over cached keys and values, and the indexer that makes it sparse.
#include <algorithm>
#include <cmath>

#include "inference/blocks/rope.h"

namespace checkpoint::inference {
namespace {

// Runs a BlockIndexer: chooses the blocks of earlier tokens that each token attends to.
class BlockChooser {
 public:
  BlockChooser(Workspace& workspace, const BlockIndexer& indexer, const Rotator& rotator)
      : workspace_(workspace),
        indexer_(indexer),
        rotator_(rotator),
        by_token_(indexer.score == BlockScore::kBestToken),
        query_key_(workspace.load(indexer.query_key)),
        query_norm_(workspace.load(indexer.query_norm)),
        key_norm_(workspace.load(indexer.key_norm)),
        keys_(workspace.reserve(workspace.capacity(), indexer.head_width)) {}

  // Stores the step's keys, and returns its queries.
  Grid project(const Step& step, Grid in) {
    const Dims heads{step.tokens, indexer_.query_heads, indexer_.head_width};
    const Dims one{step.tokens, 1, heads.width};
    const Grid queries = workspace_.apply(query_key_, step.tokens, in).grouped(heads.width);
    const Grid keys = queries.from_value(heads.groups * heads.width);
    workspace_.normalize(query_norm_, heads, queries, queries);
    rotator_.rotate(step, heads, queries);
    if (by_token_) {
      workspace_.normalize(key_norm_, one, keys, keys);
      rotator_.rotate(step, one, keys);
    }
    append_to_cache(workspace_, step, one, keys, keys_);
    return queries;
  }

  // Returns a grid for Attend::chosen. While there are so few blocks that all would be chosen, its
  // data is null.
  Grid choose(const Chunk& chunk, Grid queries) {
    const std::size_t key_tokens = by_token_ ? 1 : indexer_.block_tokens;
    const std::size_t block_keys = indexer_.block_tokens / key_tokens;
    const std::size_t keys = chunk.end() / key_tokens;
    if (divide_up(keys, block_keys) <= indexer_.chosen_blocks) return {};

    const Dims lists{chunk.tokens, by_token_ ? indexer_.query_heads : 1, indexer_.head_width};
    const auto list = [&] {
      return workspace_.scratch(lists.tokens, lists.groups * keys).grouped(by_token_ ? keys : 0);
    };
    const kernels::ScoreKeys score{lists,
                                   chunk.start,
                                   key_tokens,
                                   indexer_.query_heads / lists.groups,
                                   by_token_ ? kernels::kMaskedScore : 0,
                                   chunk.of(queries),
                                   by_token_ ? chunk.in_cache(keys_) : mean_keys(chunk, keys),
                                   {},
                                   list()};
    const kernels::ChooseBlocks choose{lists,
                                       chunk.start,
                                       key_tokens,
                                       block_keys,
                                       indexer_.chosen_blocks,
                                       indexer_.recent_blocks,
                                       score.scores,
                                       list(),
                                       list()};
    workspace_.run(score);
    workspace_.run(choose);
    return choose.chosen;
  }

 private:
  // A block's key is the mean of its tokens' keys, normalized and rotated to its first position.
  Grid mean_keys(const Chunk& chunk, std::size_t blocks) {
    const std::size_t block_tokens = indexer_.block_tokens;
    const Dims dims{blocks, 1, indexer_.head_width};
    const Grid means = workspace_.scratch(blocks, dims.width);
    for (std::size_t member = 0; member < block_tokens; ++member) {
      const Grid members{chunk.in_cache(keys_).at(member), block_tokens * dims.width};
      const auto write = member == 0 ? kernels::Write::kAssign : kernels::Write::kAccumulate;
      workspace_.run(
          kernels::ScaleAndGate{dims, members, means, write, 1 / static_cast<float>(block_tokens)});
    }
    workspace_.normalize(key_norm_, dims, means, means);
    rotator_.rotate_blocks(0, block_tokens, dims, means);
    return means;
  }

  Workspace& workspace_;
  const BlockIndexer& indexer_;
  const Rotator& rotator_;
  bool by_token_;
  LoadedLinear query_key_;
  LoadedNorm query_norm_;
  LoadedNorm key_norm_;
  Grid keys_;  // [position, head_width]; normalized and rotated only if `by_token_`
};

class AttentionBlock final : public Block {
 public:
  AttentionBlock(ModelState& model, const Attention& attention)
      : workspace_(model.workspace),
        attention_(attention),
        rotator_(model, attention.rope),
        keys_(reserve_cache()),
        values_(reserve_cache()),
        input_(workspace_.load(attention.query_key_value)),
        output_(workspace_.load(attention.output)),
        gate_(workspace_.load(attention.gate)),
        query_norm_(workspace_.load(attention.query_norm)),
        key_norm_(workspace_.load(attention.key_norm)),
        value_norm_(workspace_.load(attention.value_norm)),
        sinks_(workspace_.load(attention.sinks).value_or(Grid())) {
    if (attention.indexer) chooser_.emplace(workspace_, *attention.indexer, rotator_);
  }

  Grid apply(const Step& step, Grid in) override {
    const Heads& heads = attention_.heads;
    const Dims query_heads{step.tokens, heads.query, heads.width};
    const Dims key_heads{step.tokens, heads.key_value, heads.width};
    const std::size_t query_stride = heads.width * (attention_.gated ? 2 : 1);

    const Grid projected = workspace_.apply(input_, step.tokens, in);
    const Grid queries = projected.grouped(query_stride);
    const Grid keys = projected.from_value(heads.query * query_stride).grouped(heads.width);
    const Grid values = keys.from_value(heads.key_value * heads.width);
    normalize(query_norm_, query_heads, queries);
    normalize(key_norm_, key_heads, keys);
    normalize(value_norm_, key_heads, values);
    rotator_.rotate(step, query_heads, queries);
    rotator_.rotate(step, key_heads, keys);
    append_to_cache(workspace_, step, key_heads, keys, keys_);
    append_to_cache(workspace_, step, key_heads, values, values_);

    const Grid mixed =
        workspace_.scratch(step.tokens, heads.query * heads.width).grouped(heads.width);
    const Grid index_queries = chooser_ ? chooser_->project(step, in) : Grid();
    for (const Chunk& chunk : step.chunks) attend(chunk, queries, index_queries, mixed);
    if (gate_ || attention_.gated) {
      const Grid gates = gate_ ? workspace_.apply(*gate_, step.tokens, in).grouped(heads.width)
                               : queries.from_value(heads.width);
      workspace_.apply_gate(query_heads, mixed, Gate::kSigmoid, gates);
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

  void normalize(const std::optional<LoadedNorm>& norm, Dims heads, Grid values) {
    if (attention_.norms_span_heads) heads = {heads.tokens, 1, heads.groups * heads.width};
    if (norm) workspace_.normalize(*norm, heads, values, values);
  }

  void attend(const Chunk& chunk, Grid queries, Grid index_queries, Grid mixed) {
    const Heads& heads = attention_.heads;
    kernels::Attend attend{
        {chunk.tokens, heads.query, heads.width},
        chunk.start,
        heads.query / heads.key_value,
        attention_.window,
        chunk.of(queries),
        chunk.in_cache(keys_),
        chunk.in_cache(values_),
        chunk.of(mixed),
        heads.width,
        attention_.score_scale.value_or(1 / std::sqrt(static_cast<float>(heads.width))),
        sinks_.data};
    if (chooser_) {
      attend.chosen = chooser_->choose(chunk, index_queries);
      attend.block = attention_.indexer->block_tokens;
    }
    workspace_.run(attend);
  }

  Workspace& workspace_;
  const Attention& attention_;
  Rotator rotator_;
  Grid keys_;
  Grid values_;
  LoadedLinear input_;
  LoadedLinear output_;
  std::optional<LoadedLinear> gate_;
  std::optional<LoadedNorm> query_norm_;
  std::optional<LoadedNorm> key_norm_;
  std::optional<LoadedNorm> value_norm_;
  Grid sinks_;
  std::optional<BlockChooser> chooser_;
};

}  // namespace

std::unique_ptr<Block> make_block(ModelState& model, const Attention& attention) {
  return std::make_unique<AttentionBlock>(model, attention);
}

}  // namespace checkpoint::inference
