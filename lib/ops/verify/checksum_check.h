// Checks every byte of an FTW directory against its stored checksums.
#pragma once

#include "checkpoint/controls.h"
#include "inputs/directory/directory.h"

namespace checkpoint {

// Adds the check "checksums". If it finds no damage but could not cover every shard and table file,
// it is marked as skipped.
void check_checksums(const Directory& directory, const Controls& controls, Report& report);

}  // namespace checkpoint
