#include "ops/pack/row_errors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/bytes.h"

namespace checkpoint {
namespace {

constexpr int kEvenBins = 8;

double mean_of(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// Pearson's correlation. It is undefined for a constant row, so this returns 1 if both rows are
// constant and 0 if only one is.
double correlation_of(std::span<const float> first, std::span<const float> second) {
  const double first_mean = mean_of(first);
  const double second_mean = mean_of(second);
  double product = 0;
  double first_spread = 0;
  double second_spread = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const double x = first[i] - first_mean;
    const double y = second[i] - second_mean;
    product += x * y;
    first_spread += x * x;
    second_spread += y * y;
  }
  if (first_spread == 0 || second_spread == 0) return first_spread == second_spread ? 1 : 0;
  return product / std::sqrt(first_spread * second_spread);
}

// Uses the nearest-rank method.
double percentile(const std::vector<RowError>& ascending, std::size_t percent) {
  return ascending[divide_up(ascending.size() * percent, 100) - 1].error;
}

// Bins of equal width up to the 99th percentile, and one more for the rest, so that outliers do not
// squeeze most rows into one bin.
std::vector<ErrorBin> histogram_of(const std::vector<RowError>& ascending) {
  const double least = ascending.front().error;
  const double most = percentile(ascending, 99);
  std::vector<double> limits;
  for (int bin = 1; bin <= kEvenBins; ++bin) {
    limits.push_back(std::lerp(least, most, static_cast<double>(bin) / kEvenBins));
  }
  limits.push_back(ascending.back().error);
  limits.erase(std::unique(limits.begin(), limits.end()), limits.end());
  std::vector<ErrorBin> bins;
  auto next = ascending.begin();
  for (const double limit : limits) {
    const auto end = std::ranges::upper_bound(ascending, limit, {}, &RowError::error);
    bins.push_back(
        {bins.empty() ? least : bins.back().to, limit, static_cast<std::uint64_t>(end - next)});
    next = end;
  }
  return bins;
}

}  // namespace

RowError measure_row(std::uint64_t row, std::span<const float> reference,
                     std::span<const float> other) {
  double size = 0;
  double distance = 0;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    const double expected = reference[i];
    const double difference = other[i] - expected;
    size += expected * expected;
    distance += difference * difference;
  }
  if (size == 0 || !std::isfinite(size)) return {row, RowError::Kind::kSkipped};
  if (!std::isfinite(distance)) return {row, RowError::Kind::kNonFinite};
  return {.row = row,
          .error = std::sqrt(distance / size),
          .correlation = correlation_of(reference, other)};
}

TableComparison summarize_errors(std::vector<RowError> rows) {
  const auto take_out = [&](RowError::Kind kind) {
    return std::erase_if(rows, [&](const RowError& row) { return row.kind == kind; });
  };
  TableComparison summary;
  summary.skipped_rows = take_out(RowError::Kind::kSkipped);
  summary.non_finite_rows = take_out(RowError::Kind::kNonFinite);
  summary.compared_rows = rows.size();
  if (rows.empty()) return summary;

  std::ranges::stable_sort(rows, {}, &RowError::error);
  for (const RowError& row : rows) summary.mean_error += row.error;
  summary.mean_error /= static_cast<double>(rows.size());
  summary.median_error = percentile(rows, 50);
  summary.p99_error = percentile(rows, 99);
  summary.worst_error = rows.back().error;
  summary.worst_row = rows.back().row;
  const RowError lowest = std::ranges::min(rows, {}, &RowError::correlation);
  summary.lowest_correlation = lowest.correlation;
  summary.lowest_correlation_row = lowest.row;
  summary.histogram = histogram_of(rows);
  return summary;
}

}  // namespace checkpoint
