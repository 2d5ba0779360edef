// The side tables of an FTW directory, from their headers.
#pragma once

#include "inputs/directory/directory.h"

namespace checkpoint {

// Adds the check "ple" or "tables", for a model that has such.
void check_tables(const Directory& directory, Report& report);

}  // namespace checkpoint
