#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/text.h"
#include "inputs/table/find_table.h"
#include "inputs/table/row_reader.h"
#include "ops/pack/pack.h"
#include "ops/pack/row_errors.h"

namespace checkpoint {
namespace {

// The lowest acceptable correlation of a row with its reference, the same bound as Strata uses.
// Four-bit formats stay near 0.995, and unrelated rows are near 0.
constexpr double kLeastCorrelation = 0.98;
// The relative error that corresponds to that correlation. Correlation ignores scale, so this
// second bound is what catches a wrong scale.
constexpr double kMostMedianError = 0.2;
constexpr std::string_view kCheckName = "compare";

// Picks one row from each of `count` equal ranges, so that the sample covers all shards evenly. The
// seed is fixed, so every run picks the same rows.
std::vector<RowError> sample_rows(std::uint64_t rows, std::uint64_t count) {
  std::mt19937_64 random;
  const auto start_of = [&](std::uint64_t stretch) {
    return rows / count * stretch + rows % count * stretch / count;
  };
  std::vector<RowError> sample;
  for (std::uint64_t i = 0; i < count; ++i) {
    sample.push_back({start_of(i) + random() % (start_of(i + 1) - start_of(i))});
  }
  return sample;
}

class RowPair {
 public:
  RowPair(const StoredTable& reference, const StoredTable& other)
      : reference_(reference),
        other_(other),
        expected_(reference.info.width),
        found_(other.info.width) {}

  RowError measure(std::uint64_t row) {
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

std::vector<RowError> measure_sample(const StoredTable& reference, const StoredTable& other,
                                     std::uint64_t count, const Context& context) {
  std::vector<RowError> rows =
      sample_rows(reference.info.rows, std::min(count, reference.info.rows));
  const std::uint64_t pair_bytes = reference.info.row_bytes + other.info.row_bytes;
  const auto make_worker = [&]() -> Worker {
    return [&, pair = std::make_shared<RowPair>(reference, other)](std::size_t task, Meter& meter) {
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
