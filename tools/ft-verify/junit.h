#pragma once

#include <span>
#include <string>

#include "ft-verify/path_run.h"
#include "io/file_system.h"

namespace checkpoint::cli {

// A JUnit report with a suite for each path and a case for each check, holding that check's
// findings. Only a fault of the input is a failure. Whatever kept a check from being made, such as
// an I/O error or a time limit's signal, is an error.
std::string junit_xml(std::span<const PathRun> runs);

// Whether `path` is a file that begins as these reports do.
bool is_junit_report(ReadOnlyFileSystem& fs, const Path& path);

}  // namespace checkpoint::cli
