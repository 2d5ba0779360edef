#pragma once

#include "checkpoint/verify.h"
#include "inputs/input.h"
#include "pipeline/file_pass.h"

namespace checkpoint {

// The public `verify`, with the file system as a parameter for tests.
VerifyResult verify(FileSystem& fs, const VerifyOptions& options, const Context& context = {});

// For a caller that holds the directory's lock. `observer` sees each block of each whole shard and
// table file once.
VerifyResult verify_opened(FileSystem& fs, const OpenedInput& input, const VerifyOptions& options,
                           const BlockObserver& observer, const Context& context);

// The checks of Depth::kQuick.
Report verify_quickly(const OpenedInput& input);

}  // namespace checkpoint
