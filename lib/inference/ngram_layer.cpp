#include "inference/ngram_layer.h"

#include <fmt/core.h>

namespace checkpoint::inference {

NgramLayer::NgramLayer(Workbench& bench, const std::string& module, RowReader& table_rows)
    : bench_(bench), shape_(*bench.settings().ngrams), table_rows_(table_rows) {
  const WeightStore& store = bench.store();
  const TableSpec& table = shape_.table;
  multipliers_ = store.integers(table.module + ".layer_multipliers", table.ngram_size);
  head_sizes_ = store.integers(table.sizes_name(), table.heads);
  head_offsets_ = store.integers(table.offsets_name(), table.heads);
  const auto rows = static_cast<std::int64_t>(table.rows());
  for (std::size_t head = 0; head < table.heads; ++head) {
    const std::int64_t size = head_sizes_[head];
    if (size > 0 && head_offsets_[head] >= 0 && head_offsets_[head] <= rows - size) continue;
    fail(
        code::kPleBadConstants,
        {.message = fmt::format("the hash constants of {} send head {} outside the table's {} rows",
                                table.module, head, rows),
         .files = {store.file_at(store.find(table.sizes_name()).offset)},
         .fix = "check the download with ft-verify, and convert it again"});
  }

  const std::size_t hidden = bench.settings().hidden;
  const std::size_t width = bench.settings().streams->count * hidden;
  keys_ = store.matrix(module + ".key_proj", width, table.heads * table.width);
  values_ = store.matrix(module + ".value_proj", hidden, table.heads * table.width);
  key_norm_ = bench.load(module + ".norm_key.weight", width).grouped(hidden);
  query_norm_ = bench.load(module + ".norm_query.weight", width).grouped(hidden);
  convolution_norm_ = bench.load(module + ".norm_conv.weight", width).grouped(hidden);
  convolution_ = bench.load(module + ".conv1d.weight", width * shape_.taps);
  past_ = bench.reserve_state((shape_.taps - 1) * table.ngram_size, width);
}

std::vector<std::uint64_t> NgramLayer::rows_for(std::span<const std::uint32_t> sequence) const {
  const std::size_t heads_per_length = shape_.table.heads / (shape_.table.ngram_size - 1);
  std::vector<std::uint64_t> rows;
  std::uint64_t hash = sequence.back() * static_cast<std::uint64_t>(multipliers_[0]);
  // An n-gram does not reach into the text before: from its end backwards, all is end-of-text.
  bool ended = false;
  for (std::size_t back = 1; back < multipliers_.size(); ++back) {
    ended = ended || back >= sequence.size() ||
            sequence[sequence.size() - 1 - back] == shape_.end_of_text;
    const std::uint64_t token = ended ? shape_.end_of_text : sequence[sequence.size() - 1 - back];
    hash ^= token * static_cast<std::uint64_t>(multipliers_[back]);
    for (std::size_t i = 0; i < heads_per_length; ++i) {
      const std::int64_t size = head_sizes_[rows.size()];
      const std::int64_t slot = (static_cast<std::int64_t>(hash) % size + size) % size;
      rows.push_back(static_cast<std::uint64_t>(head_offsets_[rows.size()] + slot));
    }
  }
  return rows;
}

Grid NgramLayer::look_up(const Step& step, std::span<const std::uint32_t> sequence) {
  const TableSpec& table = shape_.table;
  std::vector<float> embeddings(step.tokens * table.heads * table.width);
  std::span<float> rest = embeddings;
  for (std::size_t token = 0; token < step.tokens; ++token) {
    for (const std::uint64_t row : rows_for(sequence.first(step.start + token + 1))) {
      table_rows_.read(row, rest.first(table.width));
      if (!all_finite(rest.first(table.width))) {
        bench_.check_watch();  // an earlier fault comes first
        bench_.fail_not_finite(fmt::format("row {} of the PLE table ({})", row,
                                           table.shard_name(row / table.shard_rows)),
                               {});
      }
      rest = rest.subspan(table.width);
      rows_used_.insert(row);
    }
  }
  return bench_.upload(embeddings, table.heads * table.width);
}

void NgramLayer::apply(const Step& step, std::span<const std::uint32_t> sequence, Grid residual) {
  const Workbench::Scope scope(bench_);
  const std::size_t tokens = step.tokens;
  const std::size_t hidden = bench_.settings().hidden;
  const Dims streams{tokens, bench_.settings().streams->count, hidden};
  const std::size_t width = streams.groups * hidden;

  const Grid embeddings = look_up(step, sequence);
  const Grid keys = bench_.multiply(keys_, tokens, embeddings).grouped(hidden);
  const Grid values = bench_.multiply(values_, tokens, embeddings);
  const Grid queries = bench_.scratch(tokens, width).grouped(hidden);
  const Grid gates = bench_.scratch(tokens, streams.groups).grouped(1);
  bench_.normalize(streams, keys, key_norm_, keys);
  bench_.normalize(streams, residual, query_norm_, queries);
  bench_.run(kernels::Agreement{streams, keys, queries, gates});

  const Grid gated = bench_.scratch(tokens, width).grouped(hidden);
  const Grid convolved = bench_.scratch(tokens, width).grouped(hidden);
  bench_.run(kernels::Blend{streams, values, gated, false, 1, Gate::kSigmoid, gates, 1, true});
  bench_.add(streams, gated, residual);
  bench_.normalize(streams, gated, convolution_norm_, gated);
  bench_.run(kernels::Convolve{tokens, width, shape_.taps, shape_.table.ngram_size,
                               convolution_.data, past_, gated, convolved});
  bench_.add(streams, convolved, residual);
}

}  // namespace checkpoint::inference
