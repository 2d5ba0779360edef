// The check "smoke": a real inference from an FTW directory. See docs/inference.md.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/controls.h"
#include "checkpoint/report.h"
#include "checkpoint/smoke.h"
#include "io/file_system.h"

namespace checkpoint {

// `compare_fix` is the command that holds the directory against its download.
// Adds the check and its findings, and never throws. The directory's structure must have passed
// its checks. There is a result whenever the model ran to the end, even with a wrong answer.
std::optional<SmokeResult> run_smoke(FileSystem& fs, const Path& folder,
                                     const SmokeOptions& options, const std::string& compare_fix,
                                     const Controls& controls, Report& report);

}  // namespace checkpoint
