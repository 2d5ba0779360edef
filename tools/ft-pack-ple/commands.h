// Each function calls the library, prints the result and returns the exit code.
#pragma once

#include "checkpoint/pack.h"
#include "cli/console.h"

namespace checkpoint::cli {

int run_pack(Console& console, PackOptions options);
int run_compare(Console& console, const CompareTablesOptions& options);

}  // namespace checkpoint::cli
