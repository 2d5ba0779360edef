// The smallest download with every kind of file, for tests that convert it thousands of times.
#pragma once

#include "support/folders.h"

namespace checkpoint::test {

// NVFP4 experts, an FP8 table in two files of its own, and a companion in a subfolder.
// Made once for each process, and must not be changed.
const Path& tiny_source();

}  // namespace checkpoint::test
