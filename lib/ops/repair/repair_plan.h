// A repair's steps as the public RepairPlan.
#pragma once

#include "ops/repair/backup.h"
#include "ops/repair/index_update.h"

namespace checkpoint {

// Leaves the free space and the resumed bytes to the caller.
RepairPlan describe_repair(const Directory& directory, const Donor& donor, const Target& target,
                           const Survey& survey, const Steps& steps, const Backup& backup,
                           const IndexUpdate& update);

}  // namespace checkpoint
