#pragma once

#include "checkpoint/seal.h"
#include "io/file_system.h"

namespace checkpoint {

// The public `seal`, with the file system as a parameter for tests.
SealResult seal(FileSystem& fs, const SealOptions& options, const Context& context = {});

}  // namespace checkpoint
