// The shards and the copied files of an FTW directory, as parts of a plan.
#pragma once

#include <vector>

#include "io/listing.h"
#include "plan/binding.h"
#include "plan/plan.h"

namespace checkpoint {

// Plans the shard files of `index`. Each tensor's region is filled from the entry of `tensors` with
// the same name, and is left without content if there is none.
std::vector<OutputFile> plan_shards(const FtwIndex& index, const std::vector<BoundTensor>& tensors);

// Plans a copy of `file`, and adds it to the plan's sources. The copy of a JSON file drops any
// byte-order mark, which Python's parser refuses.
OutputFile plan_copy(ReadOnlyFileSystem& fs, Plan& plan, const Path& folder,
                     const ListedFile& file);

}  // namespace checkpoint
