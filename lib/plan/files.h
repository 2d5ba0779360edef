// The shards and the copied files of an FTW directory, as parts of a plan.
#pragma once

#include <vector>

#include "io/listing.h"
#include "plan/binding.h"
#include "plan/plan.h"

namespace checkpoint {

// The shards of `index`, each tensor filled from the bound one of its name, if there is one.
std::vector<OutputFile> plan_shards(const FtwIndex& index, const std::vector<BoundTensor>& tensors);

// Adds `file` to the plan's sources. A JSON file loses its byte-order mark, which Python refuses.
OutputFile plan_copy(ReadOnlyFileSystem& fs, Plan& plan, const Path& folder,
                     const ListedFile& file);

}  // namespace checkpoint
