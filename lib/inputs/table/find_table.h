// From a path to the table that is kept there.
#pragma once

#include <optional>

#include "inputs/table/stored_table.h"

namespace checkpoint {

// `path` is a download, an FTW directory or a GGUF file. Nothing unless the table is whole, and
// then `report` says why. Faults elsewhere in a folder are passed over.
std::optional<StoredTable> find_table(FileSystem& fs, const Path& path, Report& report);

}  // namespace checkpoint
