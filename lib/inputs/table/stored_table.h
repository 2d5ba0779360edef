// Where each row of a whole table lies, in terms that are the same for all of its homes.
#pragma once

#include <vector>

#include "checkpoint/table.h"
#include "plan/plan.h"

namespace checkpoint {

// The same part of each of a shard's rows, one after the other.
struct RowPart {
  FileId file = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;  // of one row
};

// One part, or two where safetensors keep NVFP4 codes and scales apart. Joined, they make a row.
using TableShard = std::vector<RowPart>;

struct StoredTable {
  TableInfo info;
  std::vector<SourceFile> files;  // by FileId; only those that hold some of the table
  std::uint64_t shard_rows = 0;
  std::vector<TableShard> shards;  // in numeric order
};

}  // namespace checkpoint
