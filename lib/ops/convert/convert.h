#pragma once

#include "checkpoint/convert.h"
#include "pipeline/writer.h"

namespace checkpoint {

// The public function, on any file system.
ConvertResult convert(FileSystem& fs, const ConvertOptions& options, const Controls& controls = {},
                      const Tuning& tuning = {});

}  // namespace checkpoint
