// Runs another program and collects what it prints.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace checkpoint {

struct ProcessOutput {
  std::string text;  // stdout and stderr together
  bool succeeded = false;
  bool exceeded_limits = false;  // it was killed for taking too long or printing too much
};

// `words[0]` is looked up on the PATH unless it has a slash. No shell is involved, and stdin is
// empty. `poll` is called about ten times a second; if it throws, the program is killed.
// Throws IoError if the program cannot be started.
ProcessOutput run_process(std::vector<std::string> words, std::chrono::seconds timeout,
                          const std::function<void()>& poll);

}  // namespace checkpoint
