// Checks the side tables of an FTW directory, from the headers of their files.
#pragma once

#include "inputs/directory/directory.h"

namespace checkpoint {

// Adds the check "ple" for a model with a PLE table, "tables" for one with only other side tables,
// and nothing for any other model.
void check_tables(const Directory& directory, Report& report);

}  // namespace checkpoint
