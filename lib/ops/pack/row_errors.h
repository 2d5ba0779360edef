// The error of each row against its reference, and statistics over many rows.
#pragma once

#include <span>
#include <vector>

#include "checkpoint/pack.h"

namespace checkpoint {

struct RowError {
  enum class Kind { kCompared, kSkipped, kNonFinite };

  std::uint64_t row = 0;
  Kind kind = Kind::kCompared;
  double error = 0;
  double correlation = 1;
};

RowError measure_row(std::uint64_t row, std::span<const float> reference,
                     std::span<const float> other);

// The caller fills in the result's `reference` and `other`.
TableComparison summarize_errors(std::vector<RowError> rows);

}  // namespace checkpoint
