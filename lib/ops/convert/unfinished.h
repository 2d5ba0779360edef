// What to tell a user whose conversion has stopped half way.
#pragma once

#include "inputs/download/download.h"
#include "ops/convert/conversion.h"

namespace checkpoint {

struct StoppedRun {
  const ConvertOptions& options;             // with resolved paths
  const std::vector<std::string>& accepted;  // as in CheckedWrite
  const Download& download;
  const Plan& plan;
  // While the old index exists, a rerun needs --force. Once it is gone, a rerun must leave --force
  // out, or it would start over.
  bool needs_force = false;
  std::uint64_t largest_file = 0;  // FileSystem::largest_file
};

// Adds the state of the output to the error that ended the run, and gives it the fix that goes on.
void explain_unfinished_run(const StoppedRun& run, Report& report);

}  // namespace checkpoint
