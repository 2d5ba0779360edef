// DeepSeek's attention; see CompressedAttention in model/architecture/mixers.h.
#include <cmath>

#include "inference/blocks/sparse_keys.h"

namespace checkpoint::inference {
namespace {

// Runs a Compressor, and the SummaryKeys that follow from it, if any.
class Summarizer {
 public:
  Summarizer(Workspace& workspace, const Compressor& compressor, const Rotator& rotator,
             const SummaryKeys* keys = nullptr)
      : workspace_(workspace),
        compressor_(compressor),
        rotator_(rotator),
        values_(workspace.load(compressor.values)),
        norm_(workspace.load(compressor.norm)),
        pooler_(workspace, compressor.pooling, compressor.width) {
    if (keys == nullptr) return;
    key_ = workspace.load(keys->projection);
    key_norm_ = workspace.load(keys->norm);
    keys_ = workspace.reserve(workspace.capacity() / block(), keys->projection.rows());
  }

  [[nodiscard]] Grid summaries() const { return pooler_.cache(); }
  [[nodiscard]] Grid keys() const { return keys_; }

  void append(const Step& step, Grid in) {
    const std::vector<NewBlocks> all =
        pooler_.append(step, workspace_.apply(values_, step.tokens, in), in);
    for (std::size_t i = 0; i < all.size(); ++i) {
      const NewBlocks& made = all[i];
      if (made.count == 0) continue;
      const Dims dims{made.count, 1, compressor_.width};
      workspace_.normalize(norm_, dims, made.rows, made.rows);
      if (keys_.data != nullptr) make_keys(step.chunks[i], made);
      rotator_.rotate_blocks(made.first, block(), dims, made.rows);
    }
  }

 private:
  [[nodiscard]] std::size_t block() const { return compressor_.pooling.tokens; }

  void make_keys(const Chunk& chunk, const NewBlocks& made) {
    const Dims dims{made.count, 1, keys_.token_stride};
    const Grid keys = made.in_cache(chunk, keys_, block());
    workspace_.normalize(key_norm_, dims, workspace_.apply(key_, made.count, made.rows), keys);
    rotator_.rotate_blocks(made.first, block(), dims, keys);
  }

  Workspace& workspace_;
  const Compressor& compressor_;
  const Rotator& rotator_;
  LoadedLinear values_;
  LoadedNorm norm_;
  Pooler pooler_;
  LoadedLinear key_;
  LoadedNorm key_norm_;
  Grid keys_;
};

class CompressedBlock final : public Block {
 public:
  CompressedBlock(ModelState& model, const CompressedAttention& attention)
      : workspace_(model.workspace),
        attention_(attention),
        rotator_(model, attention.rope),
        query_down_(workspace_.load(attention.query_down)),
        query_norm_(workspace_.load(attention.query_norm)),
        query_up_(workspace_.load(attention.query_up)),
        head_norm_(workspace_.load(attention.head_norm)),
        key_(workspace_.load(attention.key)),
        key_norm_(workspace_.load(attention.key_norm)),
        sinks_(workspace_.load(attention.sinks)),
        cache_(workspace_.reserve(workspace_.capacity(), attention.heads.width)) {
    const Weight stacked = workspace_.store().matrix(attention.grouped_output);
    const std::size_t rank = stacked.matrix.rows / attention.output_groups;
    for (std::size_t first = 0; first < stacked.matrix.rows; first += rank)
      group_outputs_.push_back(stacked.rows(first, rank));
    output_ = workspace_.load(attention.output);
    if (attention.compressor) model.shared_keys = make_summarizers(*attention.compressor);
    if (attention.indexer) chooser_.emplace(model, *attention.indexer, attention.candidates);
    if (attention.sees_summaries) shared_ = model.shared_keys;
  }

  Grid apply(const Step& step, Grid in) override {
    const std::size_t tokens = step.tokens;
    const Dims heads{tokens, attention_.heads.query, attention_.heads.width};
    const Dims one{tokens, 1, heads.width};
    const Grid latent = workspace_.apply(query_down_, tokens, in);
    workspace_.normalize(query_norm_, {tokens, 1, attention_.query_up.columns}, latent, latent);
    const Grid queries = workspace_.apply(query_up_, tokens, latent).grouped(heads.width);
    if (head_norm_) workspace_.normalize(*head_norm_, heads, queries, queries);
    rotator_.rotate(step, heads, queries);

    const Grid keys = workspace_.apply(key_, tokens, in);
    workspace_.normalize(key_norm_, one, keys, keys);
    rotator_.rotate(step, one, keys);
    append_to_cache(workspace_, step, one, keys, cache_);
    if (summarizer_) summarizer_->append(step, in);
    if (index_summarizer_) index_summarizer_->append(step, in);
    if (chooser_) chooser_->choose(step, latent, in);

    const Grid mixed = workspace_.scratch(tokens, heads.groups * heads.width).grouped(heads.width);
    for (const Chunk& chunk : step.chunks) attend(chunk, queries, mixed);
    // The values are rotated keys. Turning back leaves only their relative positions in the output.
    rotator_.rotate_back(step, heads, mixed);

    const Linear& stacked = attention_.grouped_output;
    const Grid low = workspace_.scratch(tokens, stacked.rows());
    workspace_.apply_to_groups(group_outputs_, tokens, mixed.grouped(stacked.columns),
                               low.grouped(stacked.rows() / attention_.output_groups));
    return workspace_.apply(output_, tokens, low);
  }

 private:
  SharedKeys make_summarizers(const Compressor& compressor) {
    const Summarizer& made = summarizer_.emplace(workspace_, compressor, rotator_,
                                                 std::get_if<SummaryKeys>(&attention_.index_keys));
    SharedKeys shared{made.summaries(), made.keys(), compressor.pooling.tokens};
    if (const auto* own = std::get_if<Compressor>(&attention_.index_keys))
      shared.index_keys = index_summarizer_.emplace(workspace_, *own, rotator_).summaries();
    return shared;
  }

  void attend(const Chunk& chunk, Grid queries, Grid mixed) {
    const Heads& heads = attention_.heads;
    kernels::Attend attend{{chunk.tokens, heads.query, heads.width},
                           chunk.start,
                           heads.query,
                           attention_.window,
                           chunk.of(queries),
                           chunk.in_cache(cache_),
                           chunk.in_cache(cache_),
                           chunk.of(mixed),
                           heads.width,
                           1 / std::sqrt(static_cast<float>(heads.width)),
                           sinks_.data};
    if (attention_.sees_summaries) {
      attend.chosen = shared_.choice.of(chunk);
      attend.block = shared_.key_tokens;
      attend.summaries = chunk.in_cache(shared_.summaries, shared_.key_tokens);
    }
    workspace_.run(attend);
  }

  Workspace& workspace_;
  const CompressedAttention& attention_;
  Rotator rotator_;
  LoadedLinear query_down_;
  LoadedNorm query_norm_;
  LoadedLinear query_up_;
  std::optional<LoadedNorm> head_norm_;
  LoadedLinear key_;
  LoadedNorm key_norm_;
  Grid sinks_;
  Grid cache_;
  std::vector<Weight> group_outputs_;
  LoadedLinear output_;
  std::optional<Summarizer> summarizer_;
  std::optional<Summarizer> index_summarizer_;
  std::optional<KeyChooser> chooser_;
  SharedKeys shared_;
};

}  // namespace

std::unique_ptr<Block> make_block(ModelState& model, const CompressedAttention& attention) {
  return std::make_unique<CompressedBlock>(model, attention);
}

}  // namespace checkpoint::inference
