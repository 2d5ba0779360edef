// Every byte of an FTW directory against its stored checksums.
#pragma once

#include "checkpoint/controls.h"
#include "inputs/directory/directory.h"

namespace checkpoint {

// Adds the check "checksums". It is skipped unless it covered all weights and table files.
void check_checksums(const Directory& directory, const Controls& controls, Report& report);

}  // namespace checkpoint
