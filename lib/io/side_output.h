// Files that a reading command writes on request: a JUnit report, logits or a bundle. One rule says
// what they may replace, since a slip on the command line can put any file in their place.
#pragma once

#include <functional>
#include <string_view>

#include "io/file_system.h"

namespace checkpoint {

struct SideOutput {
  std::string_view flag;
  Path path;
  // Whether the regular file at that path is an earlier output of the same flag.
  std::function<bool(ReadOnlyFileSystem&, const Path&)> is_earlier_output;
};

// Throws usage.invalid if the path holds a file that is neither empty nor an earlier output.
void require_replaceable(ReadOnlyFileSystem& fs, const SideOutput& output);

// Applies that rule once more, and then replaces the file atomically.
void write_side_output(FileSystem& fs, const SideOutput& output, std::string_view content);

}  // namespace checkpoint
