#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/text.h"
#include "checkpoint/pack.h"
#include "inputs/table/find_table.h"
#include "inputs/table/row_reader.h"
#include "ops/pack/pack.h"

namespace checkpoint {
namespace {

struct RowMeasure {
  enum class Kind { kCompared, kSkipped, kNonFinite };

  std::uint64_t row = 0;
  Kind kind = Kind::kCompared;
  double error = 0;
  double correlation = 1;
};

constexpr int kEqualWidthBins = 8;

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
double percentile(const std::vector<RowMeasure>& ascending, std::size_t percent) {
  return ascending[divide_up(ascending.size() * percent, 100) - 1].error;
}

// Bins of equal width up to the 99th percentile, and one more for the rest, so that outliers do not
// squeeze most rows into one bin.
std::vector<ErrorBin> histogram_of(const std::vector<RowMeasure>& ascending) {
  const double least = ascending.front().error;
  const double most = percentile(ascending, 99);
  std::vector<double> limits;
  for (int bin = 1; bin <= kEqualWidthBins; ++bin) {
    limits.push_back(std::lerp(least, most, static_cast<double>(bin) / kEqualWidthBins));
  }
  limits.push_back(ascending.back().error);
  limits.erase(std::unique(limits.begin(), limits.end()), limits.end());
  std::vector<ErrorBin> bins;
  auto next = ascending.begin();
  for (const double limit : limits) {
    const auto end = std::ranges::upper_bound(ascending, limit, {}, &RowMeasure::error);
    bins.push_back(
        {bins.empty() ? least : bins.back().to, limit, static_cast<std::uint64_t>(end - next)});
    next = end;
  }
  return bins;
}

RowMeasure measure_row(std::uint64_t row, std::span<const float> reference,
                       std::span<const float> other) {
  double size = 0;
  double distance = 0;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    const double expected = reference[i];
    const double difference = other[i] - expected;
    size += expected * expected;
    distance += difference * difference;
  }
  if (size == 0 || !std::isfinite(size)) return {row, RowMeasure::Kind::kSkipped};
  if (!std::isfinite(distance)) return {row, RowMeasure::Kind::kNonFinite};
  return {.row = row,
          .error = std::sqrt(distance / size),
          .correlation = correlation_of(reference, other)};
}

// The caller fills in the result's `reference` and `other`.
TableComparison summarize_errors(std::vector<RowMeasure> rows) {
  const auto take_out = [&](RowMeasure::Kind kind) {
    return std::erase_if(rows, [&](const RowMeasure& row) { return row.kind == kind; });
  };
  TableComparison summary;
  summary.skipped_rows = take_out(RowMeasure::Kind::kSkipped);
  summary.non_finite_rows = take_out(RowMeasure::Kind::kNonFinite);
  summary.compared_rows = rows.size();
  if (rows.empty()) return summary;

  std::ranges::stable_sort(rows, {}, &RowMeasure::error);
  for (const RowMeasure& row : rows) summary.mean_error += row.error;
  summary.mean_error /= static_cast<double>(rows.size());
  summary.median_error = percentile(rows, 50);
  summary.p99_error = percentile(rows, 99);
  summary.worst_error = rows.back().error;
  summary.worst_row = rows.back().row;
  const RowMeasure lowest = std::ranges::min(rows, {}, &RowMeasure::correlation);
  summary.lowest_correlation = lowest.correlation;
  summary.lowest_correlation_row = lowest.row;
  summary.histogram = histogram_of(rows);
  return summary;
}

// The lowest acceptable correlation of a row with its reference, the same bound as Strata uses.
// Four-bit formats stay near 0.995, and unrelated rows are near 0.
constexpr double kLeastCorrelation = 0.98;
// The relative error that corresponds to that correlation. Correlation ignores scale, so this
// second bound is what catches a wrong scale.
constexpr double kMostMedianError = 0.2;
constexpr std::string_view kCheckName = "compare";

// Picks one row from each of `count` equal ranges, so that the sample covers all shards evenly. The
// seed is fixed, so every run picks the same rows.
std::vector<RowMeasure> sample_rows(std::uint64_t rows, std::uint64_t count) {
  std::mt19937_64 random;
  const auto start_of = [&](std::uint64_t stretch) {
    return rows / count * stretch + rows % count * stretch / count;
  };
  std::vector<RowMeasure> sample;
  for (std::uint64_t i = 0; i < count; ++i) {
    sample.push_back({start_of(i) + random() % (start_of(i + 1) - start_of(i))});
  }
  return sample;
}

class RowComparer {
 public:
  RowComparer(const StoredTable& reference, const StoredTable& other)
      : reference_(reference),
        other_(other),
        expected_(reference.info.width),
        found_(other.info.width) {}

  RowMeasure measure(std::uint64_t row) {
    reference_.read(row, expected_);
    other_.read(row, found_);
    return measure_row(row, expected_, found_);
  }

 private:
  RowReader reference_;
  RowReader other_;
  std::vector<float> expected_;
  std::vector<float> found_;
};

std::vector<RowMeasure> measure_sample(const StoredTable& reference, const StoredTable& other,
                                       std::uint64_t count, const Context& context) {
  std::vector<RowMeasure> rows =
      sample_rows(reference.info.rows, std::min(count, reference.info.rows));
  const std::uint64_t pair_bytes = reference.info.row_bytes + other.info.row_bytes;
  const auto make_worker = [&]() -> Worker {
    return [&, pair = std::make_shared<RowComparer>(reference, other)](std::size_t task,
                                                                       Meter& meter) {
      rows[task] = pair->measure(rows[task].row);
      meter.advance(pair_bytes);
    };
  };
  run_job({.start = {"comparing", 0, rows.size() * pair_bytes},
           .tasks = rows.size(),
           .make_worker = make_worker,
           .threads = context.tuning.threads},
          context);
  return rows;
}

void require_same_shape(const TableInfo& reference, const TableInfo& other) {
  if (reference.rows == other.rows && reference.width == other.width) return;
  const auto shape_of = [](const TableInfo& info) {
    return fmt::format("{}: {} of {} values", info.path, counted(info.rows, "row"), info.width);
  };
  fail(code::kCompareShape, {.message = "the two PLE tables have different shapes",
                             .details = {shape_of(reference), shape_of(other)},
                             .files = {reference.path, other.path},
                             .fix = "give two tables of the same model"});
}

void require_faithful(const TableComparison& found) {
  std::vector<std::string> causes;
  if (found.lowest_correlation < kLeastCorrelation) {
    causes.push_back(
        fmt::format("Row {} correlates at {:.3f}, below {}. Near 0 means rows that are shifted or "
                    "out of order.",
                    found.lowest_correlation_row, found.lowest_correlation, kLeastCorrelation));
  } else if (found.median_error > kMostMedianError) {
    causes.push_back(fmt::format("The rows are alike but {:.0f}% apart: a scale is wrong.",
                                 100 * found.median_error));
  }
  if (found.non_finite_rows > 0) {
    causes.push_back("NaN or infinity in " + counted(found.non_finite_rows, "sampled row") + ".");
  }
  if (!causes.empty()) {
    fail(code::kCompareRowsDiffer,
         {.message = fmt::format("{} is not a faithful form of the PLE table of {}",
                                 found.other.path, found.reference.path),
          .details = std::move(causes),
          .files = {found.other.path},
          .fix = "make or download that table again, from the same model"});
  }
  if (found.compared_rows > 0) return;
  fail(code::kCompareNoRows,
       {.message = fmt::format("nothing to compare: every sampled row of {} is zero or not finite",
                               found.reference.path),
        .files = {found.reference.path},
        .fix = "sample more with --rows, or check that the reference was downloaded whole"});
}

}  // namespace

CompareTablesResult compare_tables(FileSystem& fs, const CompareTablesOptions& options,
                                   const Context& context) {
  CompareTablesResult result;
  Report& report = result.report;
  if (options.rows == 0 || options.rows > kMostComparedRows) {
    add(report, code::kUsageInvalid,
        {.message = fmt::format("cannot sample {}", counted(options.rows, "row")),
         .fix = fmt::format("give a number from 1 to {}", kMostComparedRows)});
    return result;
  }
  const auto find = [&](std::string check, const std::string& path) {
    std::optional<StoredTable> table;
    run_check(report, std::move(check), [&] { table = find_table(classify(fs, path), report); });
    return table;
  };
  const std::optional<StoredTable> reference = find("reference", options.reference);
  const std::optional<StoredTable> other = find("other", options.other);
  if (!reference || !other) {
    skip_check(report, std::string(kCheckName), "a table cannot be read");
    return result;
  }
  run_check(report, std::string(kCheckName), [&] {
    require_same_shape(reference->info, other->info);
    TableComparison found =
        summarize_errors(measure_sample(*reference, *other, options.rows, context));
    found.reference = reference->info;
    found.other = other->info;
    if (found.compared_rows > 0) result.comparison = found;
    require_faithful(found);
  });
  return result;
}

CompareTablesResult compare_tables(const CompareTablesOptions& options, const Controls& controls) {
  return run_for_caller([&] { return compare_tables(real_file_system(), options, controls); });
}

}  // namespace checkpoint
