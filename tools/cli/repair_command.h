// `ft-checkpoint --repair` and `ft-pack-ple --into`.
#pragma once

#include "checkpoint/repair.h"
#include "cli/console.h"

namespace checkpoint::cli {

// Returns the exit code.
int run_repair(Console& console, const RepairOptions& options);

}  // namespace checkpoint::cli
