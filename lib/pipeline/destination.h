// Making sure, before the first write, that the output can be had: room for it, and no rival.
#pragma once

#include "io/file_system.h"

namespace checkpoint {

// Adds io.no_space or output.in_memory where they apply, and returns the free bytes.
// `folder` need not exist yet.
std::uint64_t check_space(FileSystem& fs, const Path& folder, std::uint64_t needed, Report& report);

// Throws output.locked if another run writes there.
std::unique_ptr<Lock> lock_output(FileSystem& fs, const Path& path);

}  // namespace checkpoint
