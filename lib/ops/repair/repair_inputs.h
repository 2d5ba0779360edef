// Opens the directory to repair and the source to repair it from, and checks that both can be used
// for that.
#pragma once

#include <memory>
#include <optional>

#include "checkpoint/repair.h"
#include "inputs/input.h"
#include "ops/target/donor.h"

namespace checkpoint {

struct RepairInputs {
  std::unique_ptr<Lock> lock;  // on the directory; none if nothing is to be written
  std::unique_ptr<Directory> directory;
  OpenedInput source;
  std::optional<Donor> donor;  // points into `source`
};

// The source may lack any files but its config. Adds its other faults to `report`. Use the result
// only if `report` is still ok afterwards.
RepairInputs open_repair_inputs(FileSystem& fs, const RepairOptions& options,
                                const Context& context, Report& report);

}  // namespace checkpoint
