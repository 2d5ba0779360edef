// Running the built tools as a user would.
#pragma once

#include <string>
#include <vector>

namespace checkpoint::test {

struct Outcome {
  int exit_code = 0;
  std::string out;
  std::string err;

  [[nodiscard]] std::string all() const { return out + err; }
};

// Runs `command` in bash, with the built tools first on the PATH.
Outcome run_shell(const std::string& command);
Outcome run_tool(const std::vector<std::string>& words);

}  // namespace checkpoint::test
