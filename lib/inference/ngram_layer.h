// The PLE layer: looks up the n-grams that end in each token, and adds them to every stream.
#pragma once

#include <set>

#include "inference/workbench.h"
#include "inputs/table/row_reader.h"

namespace checkpoint::inference {

class NgramLayer {
 public:
  // Throws ple.bad_constants if the hash could point outside the table.
  NgramLayer(Workbench& bench, const std::string& module, RowReader& table_rows);

  // `sequence` holds every token up to the step's last.
  void apply(const Step& step, std::span<const std::uint32_t> sequence, Grid residual);
  [[nodiscard]] std::size_t rows_used() const { return rows_used_.size(); }

 private:
  // One for each head, for the last token of `sequence`.
  [[nodiscard]] std::vector<std::uint64_t> rows_for(std::span<const std::uint32_t> sequence) const;
  Grid look_up(const Step& step, std::span<const std::uint32_t> sequence);

  Workbench& bench_;
  const NgramSettings& shape_;
  RowReader& table_rows_;
  std::vector<std::int64_t> multipliers_;
  std::vector<std::int64_t> head_sizes_;
  std::vector<std::int64_t> head_offsets_;
  Weight keys_;
  Weight values_;
  Grid key_norm_;
  Grid query_norm_;
  Grid convolution_norm_;
  Grid convolution_;
  Grid past_;
  std::set<std::uint64_t> rows_used_;
};

}  // namespace checkpoint::inference
