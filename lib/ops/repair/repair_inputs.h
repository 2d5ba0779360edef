// Opens the directory to repair and the download to repair it from, and checks that both can be
// used for that.
#pragma once

#include <memory>

#include "checkpoint/repair.h"
#include "inputs/directory/directory.h"
#include "inputs/download/download.h"

namespace checkpoint {

struct RepairInputs {
  std::unique_ptr<Lock> lock;  // on the directory; none in a dry run
  std::unique_ptr<Directory> directory;
  std::unique_ptr<Download> download;
};

// Adds the download's faults to `report`. Use the result only if `report` is still ok afterwards.
RepairInputs open_repair_inputs(FileSystem& fs, const RepairOptions& options, Report& report);

}  // namespace checkpoint
