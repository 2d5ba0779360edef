// Packs the PLE table as a GGUF file, and measures the error between two forms of a table. See
// docs/ple-table.md.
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
  TableInfo table;     // the table as the source stores it
  std::string output;  // resolved
  std::uint64_t shards = 0;
  std::uint64_t source_files = 0;
  std::uint64_t output_bytes = 0;
  std::uint64_t resumed_bytes = 0;  // the part of output_bytes that an earlier run has written
  std::uint64_t needed_bytes = 0;   // the disk space that the run still needs
  std::uint64_t free_bytes = 0;     // not measured if there is nothing to do
};

struct PackOptions {
  std::string source{};  // a download (as ConvertOptions::source), or an FTW directory
  std::string output{};
  bool dry_run = false;
  bool force = false;  // replace whatever file is at `output`, once the new one is complete
  // Called when the plan is complete and no error has been found, before the first write.
  std::function<void(const PackPlan&, const Report&)> on_plan{};
  std::vector<std::string> allow{};  // as in ConvertOptions
};

struct PackResult {
  Report report;
  std::optional<PackPlan> plan;  // absent if the source or the output was refused
};

PackResult pack_table(const PackOptions& options, const Controls& controls = {});

struct CompareTablesOptions {
  std::string reference{};  // `reference` and `other` are paths that Table::open accepts
  std::string other{};
  std::uint64_t rows = 20'000;  // how many rows to sample, from 1 to kMostComparedRows
};

inline constexpr std::uint64_t kMostComparedRows = 10'000'000;

struct ErrorBin {
  double from = 0;
  double to = 0;
  std::uint64_t rows = 0;
};

// A row's error is |other - reference| / |reference|, in the Euclidean norm: 0.01 is 1%.
struct TableComparison {
  TableInfo reference;
  TableInfo other;
  std::uint64_t compared_rows = 0;
  std::uint64_t skipped_rows = 0;  // rows that are all zero, or not finite, in the reference
  // Rows that are not finite in the other table only. They are not counted in compared_rows.
  std::uint64_t non_finite_rows = 0;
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
