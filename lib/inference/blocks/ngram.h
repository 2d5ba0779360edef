// Runs an NgramEmbedding. Unlike a Block, it needs the token ids, and it changes the residual
// directly instead of through a Connector.
#pragma once

#include <set>

#include "inference/blocks/blocks.h"
#include "inputs/table/row_reader.h"

namespace checkpoint::inference {

// A key and a query for each stream, and their norms.
struct StreamMatch {
  Grid keys;
  LoadedNorm key_norm;
  Grid queries;
  LoadedNorm query_norm;
};

// Returns a copy of `value` for each stream, scaled by how well its key and query match.
Grid gate_by_match(Workspace& workspace, Dims streams, const StreamMatch& match, Grid value);

class NgramBlock {
 public:
  // Throws ple.bad_constants if the stored hash constants could address a row outside the table.
  NgramBlock(ModelState& model, const NgramEmbedding& ngrams, RowReader& table_rows);

  void apply(const Step& step, Grid residual);
  // The number of distinct table rows that have been read.
  [[nodiscard]] std::size_t rows_used() const { return rows_used_.size(); }

 private:
  void check_hash_constants() const;
  // The table row that each head looks up for the last token of `sequence`.
  [[nodiscard]] std::vector<std::uint64_t> rows_for(std::span<const std::uint32_t> sequence) const;
  // Returns [tokens, heads * row width], in scratch memory.
  Grid look_up(const Step& step);

  Workspace& workspace_;
  const NgramEmbedding& ngrams_;
  RowReader& table_rows_;
  std::size_t hidden_;
  std::size_t streams_;
  std::size_t taps_;
  std::vector<std::int64_t> multipliers_;
  std::vector<std::int64_t> head_sizes_;
  std::vector<std::int64_t> head_offsets_;
  LoadedLinear key_;
  LoadedLinear value_;
  LoadedNorm key_norm_;
  LoadedNorm query_norm_;
  LoadedNorm convolution_norm_;
  Grid convolution_;
  Grid convolution_past_;
  std::set<std::uint64_t> rows_used_;
};

}  // namespace checkpoint::inference
