#include "inference/blocks/ngram.h"

#include <fmt/format.h>

namespace checkpoint::inference {

Grid gate_by_match(Workspace& workspace, Dims streams, const StreamMatch& match, Grid value) {
  const Grid gates = workspace.scratch(streams.tokens, streams.groups).grouped(1);
  const Grid gated = workspace.normalized(match.key_norm, streams, match.keys);
  workspace.run(kernels::SignedRootDot{
      streams, gated, workspace.normalized(match.query_norm, streams, match.queries), gates});
  workspace.run(kernels::ScaleAndGate{streams, value.grouped(0), gated, kernels::Write::kAssign, 1,
                                      Gate::kSigmoid, gates, 1, kernels::GateScope::kPerGroup});
  return gated;
}

NgramBlock::NgramBlock(ModelState& model, const NgramEmbedding& ngrams, RowReader& table_rows)
    : workspace_(model.workspace),
      ngrams_(ngrams),
      table_rows_(table_rows),
      hidden_(model.architecture.hidden),
      streams_(model.architecture.streams),
      taps_(ngrams.convolution.shape.back()),
      multipliers_(workspace_.store().integers(ngrams.hash_multipliers)),
      head_sizes_(workspace_.store().integers(ngrams.head_sizes)),
      head_offsets_(workspace_.store().integers(ngrams.head_offsets)) {
  check_hash_constants();
  key_ = workspace_.load(ngrams.key);
  value_ = workspace_.load(ngrams.value);
  key_norm_ = workspace_.load_grouped(ngrams.key_norm, hidden_);
  query_norm_ = workspace_.load_grouped(ngrams.query_norm, hidden_);
  convolution_norm_ = workspace_.load_grouped(ngrams.convolution_norm, hidden_);
  convolution_ = workspace_.load(ngrams.convolution);
  convolution_past_ = workspace_.reserve((taps_ - 1) * ngrams.table.ngram_size, streams_ * hidden_);
}

void NgramBlock::check_hash_constants() const {
  const TableSpec& table = ngrams_.table;
  const auto rows = static_cast<std::int64_t>(table.rows());
  for (std::size_t head = 0; head < table.heads; ++head) {
    const std::int64_t size = head_sizes_[head];
    if (size > 0 && head_offsets_[head] >= 0 && head_offsets_[head] <= rows - size) continue;
    fail(
        code::kPleBadConstants,
        {.message = fmt::format("the hash constants of {} send head {} outside the table's {} rows",
                                table.module, head, rows),
         .files = {workspace_.store().file_of(ngrams_.head_sizes.name)},
         .fix = "check the download with ft-verify, and convert it again"});
  }
}

std::vector<std::uint64_t> NgramBlock::rows_for(std::span<const std::uint32_t> sequence) const {
  const std::size_t heads_per_length = ngrams_.table.heads / (ngrams_.table.ngram_size - 1);
  std::vector<std::uint64_t> rows;
  std::uint64_t hash = sequence.back() * static_cast<std::uint64_t>(multipliers_[0]);
  // An n-gram does not reach back across an end-of-text token or the start of the sequence. Every
  // position from there backwards counts as end-of-text.
  bool ended = false;
  for (std::size_t back = 1; back < multipliers_.size(); ++back) {
    ended = ended || back >= sequence.size() ||
            sequence[sequence.size() - 1 - back] == ngrams_.end_of_text;
    const std::uint64_t token = ended ? ngrams_.end_of_text : sequence[sequence.size() - 1 - back];
    hash ^= token * static_cast<std::uint64_t>(multipliers_[back]);
    for (std::size_t i = 0; i < heads_per_length; ++i) {
      const std::int64_t size = head_sizes_[rows.size()];
      const std::int64_t slot = (static_cast<std::int64_t>(hash) % size + size) % size;
      rows.push_back(static_cast<std::uint64_t>(head_offsets_[rows.size()] + slot));
    }
  }
  return rows;
}

Grid NgramBlock::look_up(const Step& step) {
  const TableSpec& table = ngrams_.table;
  std::vector<float> embeddings(step.tokens * table.heads * table.width);
  std::span<float> rest = embeddings;
  for (const std::span<const std::uint32_t> sequence : step.histories()) {
    for (const std::uint64_t row : rows_for(sequence)) {
      table_rows_.read(row, rest.first(table.width));
      if (!all_finite(rest.first(table.width))) {
        // If an earlier layer already produced a NaN, that is the one to report.
        workspace_.require_finite();
        workspace_.fail_not_finite(fmt::format("row {} of the PLE table ({})", row,
                                               table.shard_name(row / table.shard_rows)),
                                   {});
      }
      rest = rest.subspan(table.width);
      rows_used_.insert(row);
    }
  }
  return workspace_.upload(embeddings, table.heads * table.width);
}

void NgramBlock::apply(const Step& step, Grid residual) {
  const Workspace::Scope scope(workspace_);
  const std::size_t tokens = step.tokens;
  const Dims streams{tokens, streams_, hidden_};
  const std::size_t width = streams_ * hidden_;

  const Grid embeddings = look_up(step);
  const Grid keys = workspace_.apply(key_, tokens, embeddings).grouped(hidden_);
  const Grid values = workspace_.apply(value_, tokens, embeddings);
  const Grid gated =
      gate_by_match(workspace_, streams, {keys, key_norm_, residual, query_norm_}, values);

  // The residual receives the gated values, and also a convolution of them along the tokens.
  const Grid convolved = workspace_.scratch(tokens, width).grouped(hidden_);
  workspace_.add(streams, gated, residual);
  workspace_.normalize(convolution_norm_, streams, gated, gated);
  for (const Chunk& chunk : step.chunks) {
    forget_at_start(workspace_, chunk, {(taps_ - 1) * ngrams_.table.ngram_size, 1, width},
                    convolution_past_);
    workspace_.run(kernels::Convolve{.tokens = chunk.tokens,
                                     .channels = width,
                                     .taps = taps_,
                                     .dilation = ngrams_.table.ngram_size,
                                     .weight = convolution_.data,
                                     .past = convolution_past_,
                                     .in = chunk.of(gated),
                                     .out = chunk.of(convolved)});
  }
  workspace_.add(streams, convolved, residual);
}

}  // namespace checkpoint::inference
