// A table GGUF, byte for byte: a header, then the shards' rows in numeric order.
#pragma once

#include "inputs/table/stored_table.h"

namespace checkpoint {

// The plan has one file, called `name`. Throws if the GGUF could not carry the table's scale.
Plan plan_table_gguf(const StoredTable& table, std::string name, std::uint64_t block_bytes);

}  // namespace checkpoint
