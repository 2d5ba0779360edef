// LoRA and other adapters, which FreeToken does not apply.
#pragma once

#include "inputs/download/download.h"

namespace checkpoint {

// Throws save.adapter if the folder has an adapter and no other weights.
void refuse_lone_adapter(const Listing& listing);

// Returns save.adapter if the model's own tensors include an adapter's.
std::optional<Failure> find_unmerged_adapter(const Download& download);

// Adds a warning if an adapter lies beside the model. It may or may not have been merged into it.
void warn_of_adapter_beside(const Download& download, Report& report);

}  // namespace checkpoint
