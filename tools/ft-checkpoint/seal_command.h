// `ft-checkpoint --seal`.
#pragma once

#include "checkpoint/seal.h"
#include "cli/several.h"

namespace checkpoint::cli {

PathOutcome seal_one(Console& console, const SealOptions& options);

}  // namespace checkpoint::cli
