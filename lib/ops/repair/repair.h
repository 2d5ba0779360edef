#pragma once

#include "checkpoint/repair.h"
#include "pipeline/writer.h"

namespace checkpoint {

// The public function, on any file system.
RepairResult repair(FileSystem& fs, const RepairOptions& options, const Controls& controls = {},
                    const Tuning& tuning = {});

}  // namespace checkpoint
