// Files that cannot be used, reported as one finding per kind of fault.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/safetensors/header.h"

namespace checkpoint {

struct FaultyFile {
  std::string name;
  FileFault fault;
  std::string consequence;  // what is lost with the file; may be empty
  bool matters = true;      // if false, the fault is reported as a note and not as an error
};

// Given the names of faulty files, returns the command or advice that mends them.
using FixMaker = std::function<Fix(const std::vector<std::string>& names)>;

void report_file_faults(Report& report, const Path& folder, const std::vector<FaultyFile>& files,
                        const FixMaker& fix);

// "this affects 1,536 tensors, such as <first>"
std::string describe_loss(std::size_t tensors, std::string_view first);

}  // namespace checkpoint
