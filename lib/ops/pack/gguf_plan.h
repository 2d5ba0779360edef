// A table GGUF, byte for byte: a header, then the shards' rows in numeric order.
#pragma once

#include "inputs/table/stored_table.h"
#include "values/tensor_map.h"

namespace checkpoint {

// The plan has one file, called `name`. Throws if the GGUF could not carry the table's scale.
Plan plan_table_gguf(const StoredTable& table, std::string name, std::uint64_t block_bytes);

// Where that plan puts each table shard under `folder`. It points into `plan` and `shape`, which is
// that of `shard_shape`.
TensorMap map_table_gguf(ReadOnlyFileSystem& fs, const Path& folder, const StoredTable& table,
                         const Plan& plan, const Shape& shape);
Shape shard_shape(const StoredTable& table);

}  // namespace checkpoint
