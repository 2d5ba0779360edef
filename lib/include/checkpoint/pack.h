// The PLE table as a GGUF file, and what one form of it loses against another.
// See docs/ple-table.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/controls.h"
#include "checkpoint/report.h"
#include "checkpoint/table.h"

namespace checkpoint {

enum class PackAction { kPack, kResume, kReplace, kNothing };

struct PackPlan {
  PackAction action = PackAction::kPack;
  TableInfo table;     // of the source
  std::string output;  // resolved
  std::uint64_t shards = 0;
  std::uint64_t source_files = 0;
  std::uint64_t output_bytes = 0;
  std::uint64_t resumed_bytes = 0;  // of those, what an earlier run has done
  std::uint64_t needed_bytes = 0;   // of the volume
  std::uint64_t free_bytes = 0;     // not measured if there is nothing to do
};

struct PackOptions {
  std::string source;  // a download, an FTW directory, or org/name in the Hugging Face cache
  std::string output;
  bool dry_run = false;
  bool force = false;  // replace whatever file is at `output`, once the new one is complete
  // Called once the plan stands and nothing speaks against it, before the first write.
  std::function<void(const PackPlan&, const Report&)> on_plan;
};

struct PackResult {
  Report report;
  std::optional<PackPlan> plan;  // absent if the source or the output was refused
};

PackResult pack_table(const PackOptions& options, const Controls& controls = {});

struct CompareTablesOptions {
  std::string reference;  // each as Table::open takes it
  std::string other;
  std::uint64_t rows = 20'000;  // to sample, from 1 to kMostComparedRows
};

inline constexpr std::uint64_t kMostComparedRows = 10'000'000;

struct ErrorBin {
  double from = 0;
  double to = 0;
  std::uint64_t rows = 0;
};

// A row's error is the length of its difference over the length of the reference: 0.01 is 1%.
struct TableComparison {
  TableInfo reference;
  TableInfo other;
  std::uint64_t compared_rows = 0;
  std::uint64_t skipped_rows = 0;     // all zero, or not finite, in the reference
  std::uint64_t non_finite_rows = 0;  // in the other table only; not among the compared
  double mean_error = 0;
  double median_error = 0;
  double p99_error = 0;
  double worst_error = 0;
  std::uint64_t worst_row = 0;
  double lowest_correlation = 1;
  std::uint64_t lowest_correlation_row = 0;
  std::vector<ErrorBin> histogram;
};

struct CompareTablesResult {
  Report report;
  std::optional<TableComparison> comparison;  // absent if no row could be compared
};

CompareTablesResult compare_tables(const CompareTablesOptions& options,
                                   const Controls& controls = {});

}  // namespace checkpoint
