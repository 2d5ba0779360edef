// Runs the tools' command lines in this process, on any file system, so that a printed fix can be
// tried on a simulated disk.
#pragma once

#include <string>

#include "checkpoint/controls.h"
#include "io/file_system.h"

namespace checkpoint::test {

inline constexpr std::uint64_t kTinyBlockBytes = 6 * kPageBytes;

enum class Commits { kAfterEachBlock, kNever };

// Uses one thread and tiny blocks, and does not depend on the clock, so that every run makes the
// same file-system calls.
Report run_command(FileSystem& fs, const std::string& command, const Controls& controls = {},
                   Commits commits = Commits::kAfterEachBlock);

bool is_command(const std::string& fix);

}  // namespace checkpoint::test
