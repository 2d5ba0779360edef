#pragma once

#include "checkpoint/verify.h"
#include "inputs/input.h"

namespace checkpoint {

// The public `verify`, with the file system as a parameter for tests.
VerifyResult verify(FileSystem& fs, const VerifyOptions& options, const Controls& controls = {});

// The checks of Depth::kQuick.
Report verify_quickly(const OpenedInput& input);

}  // namespace checkpoint
