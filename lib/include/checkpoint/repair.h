// Mending an FTW directory in place, from its download.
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
  std::uint64_t bytes = 0;  // that it writes
};

struct RepairPlan {
  std::string directory;  // both resolved
  std::string source;
  std::vector<RepairStep> steps;  // none but "keep" if the directory is whole
  std::uint64_t write_bytes = 0;
  std::uint64_t needed_bytes = 0;  // of the volume
  std::uint64_t free_bytes = 0;
  std::uint64_t resumed_bytes = 0;  // right by an earlier run's log, and not read again
};

struct RepairOptions {
  std::string directory;
  std::string source;  // a folder, or org/name in the Hugging Face cache
  // Only the side tables. The download then needs only its config, its index and the files that
  // hold what the directory lacks.
  bool table_only = false;
  TableMode table_mode = TableMode::kCopy;
  bool dry_run = false;
  // Called once the plan stands and nothing speaks against it, before the first write.
  std::function<void(const RepairPlan&, const Report&)> on_plan;
};

struct RepairResult {
  Report report;
  std::optional<RepairPlan> plan;  // absent if the directory or the source was refused
};

// Wherever it is interrupted, the directory is no worse off, and the same call completes it.
RepairResult repair(const RepairOptions& options, const Controls& controls = {});

}  // namespace checkpoint
