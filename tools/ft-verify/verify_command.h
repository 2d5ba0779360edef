// Verifies each path in turn, and reports on all of them as text, JSON and JUnit.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/verify.h"
#include "cli/console.h"

namespace checkpoint::cli {

// Verifies `paths`, or else those in `pins_file`. `options.path` is not used, and `junit` may be
// empty. Returns the worst exit code of any path.
int run_verify(Console& console, const std::vector<std::string>& paths,
               const std::string& pins_file, const VerifyOptions& options,
               const std::string& junit);

// Puts a usage error in place of an earlier run's JUnit report, which would pass for this run's.
// Any other file is left alone, since on a wrong command line `junit` may be a misplaced argument.
void record_refusal(const std::vector<std::string>& inputs, const std::string& junit,
                    Report& refusal);

}  // namespace checkpoint::cli
