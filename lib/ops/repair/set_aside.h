// Moves files out of the way for a fix, in the same words on every system.
#pragma once

#include <string>

#include "io/file_system.h"

namespace checkpoint {

// Renames the file to NAME.saved, or NAME.saved with a number if that is taken, and returns the new
// path. Returns nothing if there is no such file, so that a fix can be pasted again.
std::string set_aside(FileSystem& fs, const Path& path);

}  // namespace checkpoint
