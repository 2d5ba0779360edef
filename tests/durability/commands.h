// The tools' command lines, run on any file system. So a fix can be tried as it was printed.
#pragma once

#include <string>

#include "checkpoint/controls.h"
#include "io/file_system.h"

namespace checkpoint::test {

inline constexpr std::uint64_t kTinyBlockBytes = 6 * kPageBytes;

// On one thread, in tiny blocks, with a commit after each: so every run makes the same calls.
Report run_command(FileSystem& fs, const std::string& command, const Controls& controls = {});

bool is_command(const std::string& fix);

}  // namespace checkpoint::test
