// `ft-checkpoint --repair` and `--undo`, and `ft-pack-ple --into`.
#pragma once

#include "checkpoint/repair.h"
#include "cli/console.h"

namespace checkpoint::cli {

// Both return the exit code.
int run_repair(Console& console, const RepairOptions& options);
int run_undo(Console& console, const std::string& directory);

}  // namespace checkpoint::cli
