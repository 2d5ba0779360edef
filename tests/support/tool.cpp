#include "support/tool.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstdlib>

#include "base/text.h"
#include "support/folders.h"

namespace checkpoint::test {

Outcome run_shell(const std::string& command) {
  const TempDir work;
  write_bytes(work / "script",
              fmt::format("PATH={}:$PATH\n{}\n", shell_command({TOOLS_FOLDER}), command));
  const int status = std::system(
      fmt::format("cd {} && bash script >out 2>err </dev/null", shell_command({work.path()}))
          .c_str());
  return {WEXITSTATUS(status), read_bytes(work / "out"), read_bytes(work / "err")};
}

Outcome run_tool(const std::vector<std::string>& words) { return run_shell(shell_command(words)); }

}  // namespace checkpoint::test
