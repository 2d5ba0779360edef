// What every writing operation does about its output: check the free space, lock out other runs,
// refuse an overlap with the source, and explain how to resume after a failure.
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

// Extends the finding that ended a run with the state of `output`, and sets its fix to the command
// to run next. That is `restart` if a source changed, and `resume` otherwise.
void explain_how_to_resume(Finding& failure, const Path& output, const Fix& resume,
                           const Fix& restart);

}  // namespace checkpoint
