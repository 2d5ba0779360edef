// The three kinds of file in an FTW directory, as parts of a plan.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "io/listing.h"
#include "plan/binding.h"
#include "plan/plan.h"

namespace checkpoint {

// The shards of `index`, each tensor filled from the bound one of its name, or else with zeros.
std::vector<OutputFile> plan_shards(const FtwIndex& index, const std::vector<BoundTensor>& tensors);

// Safetensors files in the root for these tensors of a side table. A source file that holds only
// such tensors is carried whole; the others are packed into new files. No name is one of `taken`.
std::vector<OutputFile> plan_table_files(const Catalog& catalog,
                                         const std::vector<const StoredTensor*>& tensors,
                                         std::set<std::string> taken = {});
// The same for tensors that are not simply carried. Adds the names that it gives to `taken`.
std::vector<OutputFile> pack_table_files(const std::vector<PlannedTensor>& tensors,
                                         std::set<std::string>& taken);
OutputFile plan_safetensors(std::string name, const std::vector<PlannedTensor>& tensors);

// Adds `file` to the plan's sources. A JSON file loses its byte-order mark, which Python refuses.
OutputFile plan_copy(FileSystem& fs, Plan& plan, const Path& folder, const ListedFile& file);

}  // namespace checkpoint
