#pragma once

#include "checkpoint/convert.h"
#include "pipeline/writer.h"

namespace checkpoint {

// The public `convert`, with the file system and a Context as parameters for tests.
ConvertResult convert(FileSystem& fs, const ConvertOptions& options, const Context& context = {});

}  // namespace checkpoint
