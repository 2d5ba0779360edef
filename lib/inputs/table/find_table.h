// Locates the PLE table in a download, an FTW directory or a GGUF file.
#pragma once

#include <optional>

#include "inputs/input.h"
#include "inputs/table/stored_table.h"

namespace checkpoint {

// Both overloads return nullopt if the table is incomplete or faulty, and add the reason to
// `report`. Faults elsewhere in a folder are ignored. The first overload reads any single file as a
// GGUF.
std::optional<StoredTable> find_table(const Location& location, Report& report);
std::optional<StoredTable> find_table(const OpenedInput& input, Report& report);

// Works out where each row is stored. `census` must be of a complete PLE table without faults.
StoredTable map_rows(const Catalog& catalog, const Census& census, TableHome home);

}  // namespace checkpoint
