// A scratch folder in which a test types commands as a user would, and pastes the printed fixes.
#pragma once

#include <string>

#include "support/folders.h"
#include "support/tool.h"

namespace checkpoint::test {

// Besides the tools and make-fixture, a script can use:
//   flip FILE      flips a bit near the file's end
//   hashes FOLDER  stores the hashes that the Hub's client would leave beside a download
//   hf download    copies from the folder `hub`, and lists each file in `fetched`
class Workbench {
 public:
  Workbench();

  [[nodiscard]] Path at(const Path& name) const { return work_ / name; }
  [[nodiscard]] Outcome run(const std::string& script) const;
  // Returns the output. Throws with it if any command of the script fails.
  std::string must(const std::string& script) const;  // NOLINT(modernize-use-nodiscard)
  // The first fix that the script prints. Throws if there is none.
  [[nodiscard]] std::string fix_of(const std::string& script) const;
  // The tensors in which two FTW directories differ; empty if there is none.
  [[nodiscard]] std::string diff(const Path& one, const Path& other) const;

 private:
  TempDir work_;
};

}  // namespace checkpoint::test
