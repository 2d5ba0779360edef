#pragma once

#include "checkpoint/convert.h"
#include "cli/console.h"

namespace checkpoint::cli {

// Returns the exit code.
int run_convert(Console& console, ConvertOptions options, bool then_verify);

}  // namespace checkpoint::cli
