#include "inference/blocks/sparse_keys.h"

#include <algorithm>

namespace checkpoint::inference {

Pooler::Pooler(Workspace& workspace, const Pooling& pooling, std::size_t width)
    : workspace_(workspace),
      pooling_(pooling),
      width_(width),
      token_width_(pooling.overlaps ? 2 * width : width),
      gate_(workspace.load(pooling.gates)),
      place_bias_{workspace.load(pooling.place_bias).value_or(Grid()).data, token_width_},
      pooled_(workspace.reserve(workspace.capacity() / pooling.tokens, width)) {
  if (!gate_) return;
  values_ = workspace.reserve(workspace.capacity(), token_width_);
  gates_ = workspace.reserve(workspace.capacity(), token_width_);
}

std::vector<NewBlocks> Pooler::append(const Step& step, Grid values, Grid in) {
  const Dims row{1, 1, token_width_};
  const std::size_t block = pooling_.tokens;
  append_to_cache(workspace_, step, row, values, gate_ ? values_ : pooled_);
  if (gate_)
    append_to_cache(workspace_, step, row, workspace_.apply(*gate_, step.tokens, in), gates_);
  std::vector<NewBlocks> all;
  for (const Chunk& chunk : step.chunks) {
    NewBlocks& made = all.emplace_back();
    made.first = chunk.start / block;
    made.count = chunk.end() / block - made.first;
    made.rows = made.in_cache(chunk, pooled_, block);
    if (!gate_) continue;
    workspace_.run(kernels::Pool{{made.count, 1, width_},
                                 made.first,
                                 block,
                                 pooling_.overlaps,
                                 chunk.in_cache(values_),
                                 chunk.in_cache(gates_),
                                 place_bias_,
                                 made.rows});
  }
  return all;
}

KeyChooser::KeyChooser(ModelState& model, const IndexQueries& indexer,
                       const std::optional<Candidates>& candidates)
    : workspace_(model.workspace),
      indexer_(indexer),
      rotator_(model, indexer.rope),
      queries_(workspace_.load(indexer.queries)),
      weights_(workspace_.load(indexer.weights)),
      makes_candidates_(candidates.has_value()) {
  const std::size_t capacity = workspace_.capacity();
  const auto reserve = [&] {
    return workspace_.reserve(std::min(capacity, kStepTokens), capacity);
  };
  if (model.chosen.data == nullptr) model.chosen = reserve();
  SharedKeys& shared = model.shared_keys;
  if (candidates) {
    shared.candidates = candidates;
    shared.eligible = reserve();
  }
  std::size_t all_up_to = indexer.budget;
  if (const auto& pool = shared.candidates)
    all_up_to = std::min(all_up_to, pool->budget * pool->summaries);
  shared.choice = {model.chosen, shared.key_tokens, all_up_to};
  shared_ = shared;
}

void KeyChooser::choose(const Step& step, Grid latent, Grid in) {
  const auto is_sparse = [&](const Chunk& chunk) {
    return shared_.choice.of(chunk).data != nullptr;
  };
  if (std::ranges::none_of(step.chunks, is_sparse)) return;
  const Grid queries = workspace_.apply(queries_, step.tokens, latent).grouped(indexer_.width);
  const Grid weights = workspace_.apply(weights_, step.tokens, in);
  rotator_.rotate(step, {step.tokens, indexer_.heads, indexer_.width}, queries);
  for (const Chunk& chunk : step.chunks) {
    if (is_sparse(chunk)) choose_in(chunk, chunk.of(queries), chunk.of(weights));
  }
}

// Only the order of the scores matters, so the positive factors that models apply are left out.
void KeyChooser::choose_in(const Chunk& chunk, Grid queries, Grid weights) {
  const std::size_t key_tokens = shared_.key_tokens;
  const Dims list{chunk.tokens, 1, indexer_.width};
  const Grid scores = workspace_.scratch(chunk.tokens, chunk.end() / key_tokens);
  const Grid peaks = workspace_.scratch(chunk.tokens, chunk.end() / key_tokens);
  const Candidates pool = shared_.candidates.value_or(Candidates());
  const Grid eligible = chunk.of(shared_.eligible);
  workspace_.run(kernels::ScoreKeys{list, chunk.start, key_tokens, indexer_.heads, 0, queries,
                                    chunk.in_cache(shared_.index_keys, key_tokens), weights, scores,
                                    makes_candidates_ ? Grid() : eligible, pool.summaries});
  workspace_.run(kernels::ChooseBlocks{list, chunk.start, key_tokens, 1, indexer_.budget, 0, scores,
                                       peaks, shared_.choice.of(chunk)});
  if (!makes_candidates_) return;
  workspace_.run(kernels::ChooseBlocks{list, chunk.start, key_tokens, pool.summaries, pool.budget,
                                       1, scores, peaks, eligible});
}

}  // namespace checkpoint::inference
