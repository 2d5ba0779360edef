// The checks of an FTW directory that read no weights.
#pragma once

#include "checkpoint/verify.h"
#include "checks/small_files.h"
#include "inputs/directory/directory.h"

namespace checkpoint {

// Adds "index", "files", "config", "tensors", the table's checks and "tokenizer".
void check_structure(const Directory& directory, Depth depth, SmallFileSurvey& small_files,
                     Report& report);
// The same, for a caller that checks nothing further.
void check_structure(const Directory& directory, Depth depth, Report& report);

}  // namespace checkpoint
