// From an input to the PLE table that is kept there.
#pragma once

#include <optional>

#include "inputs/input.h"
#include "inputs/table/stored_table.h"

namespace checkpoint {

// Both return nothing unless the table is whole, and `report` then says why. Faults elsewhere in a
// folder are passed over. Any single file is read as a GGUF.
std::optional<StoredTable> find_table(const Location& location, Report& report);
std::optional<StoredTable> find_table(const OpenedInput& input, Report& report);

// For a census of the PLE table that is whole.
StoredTable map_rows(const Catalog& catalog, const Census& census, TableHome home);

}  // namespace checkpoint
