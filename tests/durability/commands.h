// The tools' command lines, run on any file system. So a fix can be tried as it was printed.
#pragma once

#include <string>

#include "checkpoint/controls.h"
#include "io/file_system.h"

namespace checkpoint::test {

inline constexpr std::uint64_t kTinyBlockBytes = 6 * kPageBytes;

enum class Commits { kAfterEachBlock, kNever };

// On one thread, in tiny blocks, and by no clock: so every run makes the same calls.
Report run_command(FileSystem& fs, const std::string& command, const Controls& controls = {},
                   Commits commits = Commits::kAfterEachBlock);

bool is_command(const std::string& fix);

}  // namespace checkpoint::test
