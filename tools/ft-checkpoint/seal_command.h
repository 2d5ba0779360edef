// `ft-checkpoint --seal`.
#pragma once

#include "checkpoint/seal.h"
#include "cli/console.h"

namespace checkpoint::cli {

// Returns the exit code.
int run_seal(Console& console, const SealOptions& options);

}  // namespace checkpoint::cli
