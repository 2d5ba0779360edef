// A shell script in place of the engine's Python.
#pragma once

#include <filesystem>
#include <string>

#include "support/folders.h"

namespace checkpoint::test {

// Each method writes the script anew, and returns its path.
class StandInPython {
 public:
  std::string running(const std::string& commands) const {
    write_bytes(path(), "#!/bin/sh\n" + commands + "\n");
    std::filesystem::permissions(path(), std::filesystem::perms::owner_all);
    return path();
  }

  std::string printing(const std::string& reply, const std::string& first = ":") const {
    write_bytes(work_ / "reply", reply + "\n");
    return running(first + "; echo a warning >&2; cat " + (work_ / "reply").string());
  }

  [[nodiscard]] Path path() const { return work_ / "python3"; }

 private:
  TempDir work_;
};

}  // namespace checkpoint::test
