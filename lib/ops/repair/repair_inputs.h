// The directory to mend and the download to mend it from, opened and found fit for that.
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

// Adds the download's faults to `report`. The result may be used only if that is still ok.
RepairInputs open_repair_inputs(FileSystem& fs, const RepairOptions& options, Report& report);

}  // namespace checkpoint
