#pragma once

#include "cli/console.h"

namespace checkpoint::cli {

// Returns the exit code.
int run_list_models(Console& console);

}  // namespace checkpoint::cli
