// What every writer owes its output: room, no rival, distance from the source, and a way to go on.
#pragma once

#include "io/file_system.h"
#include "io/listing.h"

namespace checkpoint {

// Adds io.no_space or output.in_memory where they apply, and returns the free bytes.
// `folder` need not exist yet.
std::uint64_t check_space(FileSystem& fs, const Path& folder, std::uint64_t needed, Report& report);

// Throws output.locked if another run writes there.
std::unique_ptr<Lock> lock_output(FileSystem& fs, const Path& path);

// Throws output.in_source if writing under the resolved `output` could touch the source.
void require_apart(FileSystem& fs, const Listing& source, const Path& output);

// Adds to the failure that ended a run what has become of `output`, and the command that follows.
void explain_how_to_go_on(Finding& failure, const Path& output, const std::string& to_go_on,
                          const std::string& to_start_over);

}  // namespace checkpoint
