#include "inference/ngram_block.h"

#include <fmt/core.h>

namespace checkpoint::inference {

NgramBlock::NgramBlock(BlockContext& context, const NgramEmbedding& ngrams, RowReader& table_rows)
    : workspace_(context.workspace),
      ngrams_(ngrams),
      table_rows_(table_rows),
      hidden_(context.architecture.hidden),
      streams_(context.architecture.streams),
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
  convolution_past_ =
      workspace_.reserve_state((taps_ - 1) * ngrams.table.ngram_size, streams_ * hidden_);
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

Grid NgramBlock::look_up(const Step& step, std::span<const std::uint32_t> sequence) {
  const TableSpec& table = ngrams_.table;
  std::vector<float> embeddings(step.tokens * table.heads * table.width);
  std::span<float> rest = embeddings;
  for (std::size_t token = 0; token < step.tokens; ++token) {
    for (const std::uint64_t row : rows_for(sequence.first(step.start + token + 1))) {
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

void NgramBlock::apply(const Step& step, std::span<const std::uint32_t> sequence, Grid residual) {
  const Workspace::Scope scope(workspace_);
  const std::size_t tokens = step.tokens;
  const Dims streams{tokens, streams_, hidden_};
  const std::size_t width = streams_ * hidden_;

  // Each stream's gate says how well that stream matches the key of the looked-up rows.
  const Grid embeddings = look_up(step, sequence);
  const Grid keys = workspace_.apply(key_, tokens, embeddings).grouped(hidden_);
  const Grid values = workspace_.apply(value_, tokens, embeddings);
  const Grid queries = workspace_.scratch(tokens, width).grouped(hidden_);
  const Grid gates = workspace_.scratch(tokens, streams_).grouped(1);
  workspace_.normalize(key_norm_, streams, keys, keys);
  workspace_.normalize(query_norm_, streams, residual, queries);
  workspace_.run(kernels::SignedRootDot{streams, keys, queries, gates});

  // The residual receives the gated values, and also a convolution of them along the tokens.
  const Grid gated = workspace_.scratch(tokens, width).grouped(hidden_);
  const Grid convolved = workspace_.scratch(tokens, width).grouped(hidden_);
  workspace_.run(kernels::ScaleAndGate{streams, values, gated, kernels::Write::kAssign, 1,
                                       Gate::kSigmoid, gates, 1, kernels::GateScope::kPerGroup});
  workspace_.add(streams, gated, residual);
  workspace_.normalize(convolution_norm_, streams, gated, gated);
  workspace_.run(kernels::Convolve{.tokens = tokens,
                                   .channels = width,
                                   .taps = taps_,
                                   .dilation = ngrams_.table.ngram_size,
                                   .weight = convolution_.data,
                                   .past = convolution_past_,
                                   .in = gated,
                                   .out = convolved});
  workspace_.add(streams, convolved, residual);
}

}  // namespace checkpoint::inference
