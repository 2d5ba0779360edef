#pragma once

#include "checkpoint/verify.h"
#include "inputs/input.h"

namespace checkpoint {

// The public function, on any file system.
VerifyResult verify(FileSystem& fs, const VerifyOptions& options, const Controls& controls = {});

// The checks of Depth::kQuick.
Report verify_quickly(const OpenedInput& input);

}  // namespace checkpoint
