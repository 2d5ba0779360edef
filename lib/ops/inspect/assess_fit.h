// Holds what a model needs against what a machine has, and finds what would close a gap.
#pragma once

#include "checkpoint/inspect.h"
#include "inputs/input.h"

namespace checkpoint {

// `input` is a folder, and `facts` its inspection, with the quick report.
FitEstimate assess_fit(FileSystem& fs, const OpenedInput& input, const Inspection& facts,
                       const FitOptions& options, const Context& context = {});

}  // namespace checkpoint
