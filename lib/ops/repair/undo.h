// Puts back what a repair saved (see backup.h).
//
// Each run of a repair has its own undo file. They are applied from the newest to the oldest, and
// each is removed only once all that it restores is durable. Every step can be repeated, so the
// same command completes an undo that was interrupted.
#pragma once

#include <string>

#include "checkpoint/repair.h"
#include "io/file_system.h"

namespace checkpoint {

// The public `undo_repair`, with the file system as a parameter for tests.
UndoResult undo_repair(FileSystem& fs, const std::string& directory, const Context& context = {});

}  // namespace checkpoint
