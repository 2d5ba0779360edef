// The whole FTW directory that a sound download converts to.
#pragma once

#include "checkpoint/convert.h"
#include "inputs/download/download.h"
#include "plan/plan.h"

namespace checkpoint {

struct Conversion {
  Plan plan;  // table files, copies, then shards
  FtwIndex index;
};

// `download` must have been examined without errors. An NVFP4 table is widened.
Conversion plan_conversion(const Download& download, std::uint64_t shard_bytes,
                           std::uint64_t block_bytes);

// All but what depends on the state of the output folder.
ConvertPlan summarize(const Download& download, const Conversion& conversion);

// Writes the checksums, then the index that makes the directory a checkpoint.
void publish_index(FileSystem& fs, const Path& folder, const FtwIndex& index, Checksums checksums);

}  // namespace checkpoint
