// Models that were pruned or resized, and saved with the config that they had before.
#pragma once

#include <optional>

#include "inputs/download/download.h"

namespace checkpoint {

// For a binding with problems. Returns tensor.mismatch if other sizes in the config would remove
// them all, or if the layers were pruned to different sizes, which no config can describe.
std::optional<Failure> find_resized_model(const Download& download);

}  // namespace checkpoint
