// `ft-checkpoint --repair`, `--undo` and `--set-aside`, and `ft-pack-ple --into`.
#pragma once

#include "checkpoint/repair.h"
#include "checkpoint/verify.h"
#include "cli/several.h"

namespace checkpoint::cli {

// Repairs one directory, and prints what was done. `then_verify` says how to verify it afterwards.
PathOutcome repair_one(Console& console, const RepairOptions& options,
                       std::optional<VerifyOptions> then_verify = {});

// Both return the exit code.
int run_undo(Console& console, const std::string& directory);
int run_set_aside(Console& console, const std::vector<std::string>& paths);

}  // namespace checkpoint::cli
