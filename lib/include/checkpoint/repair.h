// Repairs an FTW directory in place, using the download that it was converted from.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/controls.h"
#include "checkpoint/convert.h"
#include "checkpoint/report.h"

namespace checkpoint {

struct RepairStep {
  std::string action;  // "patch", "complete", "write", "link", "keep", "retire" or "remove"
  std::string file;
  std::string reason;
  std::uint64_t bytes = 0;  // how many bytes the step writes
};

struct RepairPlan {
  std::string directory;  // `directory` and `source` are resolved paths
  std::string source;
  std::vector<RepairStep> steps;  // has only "keep" steps, or none, if nothing needs repair
  std::uint64_t write_bytes = 0;
  std::uint64_t needed_bytes = 0;  // the disk space that the repair needs
  std::uint64_t free_bytes = 0;
  // Bytes that an interrupted repair logged as correct, and that this run does not read again.
  std::uint64_t resumed_bytes = 0;
};

struct RepairOptions {
  std::string directory;
  std::string source;  // a folder, or org/name in the Hugging Face cache
  // Repair only the side tables. The download then needs only its config, its index and the files
  // that hold what the directory lacks.
  bool table_only = false;
  TableMode table_mode = TableMode::kCopy;
  bool dry_run = false;
  // Called when the plan is complete and no error has been found, before the first write.
  std::function<void(const RepairPlan&, const Report&)> on_plan;
};

struct RepairResult {
  Report report;
  std::optional<RepairPlan> plan;  // absent if the directory or the source was refused
};

// Safe to interrupt at any point: the directory is no worse than before, and calling this again
// with the same options completes the repair.
RepairResult repair(const RepairOptions& options, const Controls& controls = {});

}  // namespace checkpoint
