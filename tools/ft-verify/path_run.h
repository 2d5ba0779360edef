// One path's verification, with what the reports need besides its result.
#pragma once

#include <string>

#include "checkpoint/verify.h"

namespace checkpoint::cli {

struct PathRun {
  std::string typed;  // the path as it was given, less any password or token
  VerifyResult result;
  double started_at = 0;  // both on the clock of Check::ended_at
  double ended_at = 0;

  // What the reports call it. A path that was not found has no resolved form.
  [[nodiscard]] const std::string& name() const {
    return result.path.empty() ? typed : result.path;
  }
  [[nodiscard]] double seconds() const { return ended_at - started_at; }
};

}  // namespace checkpoint::cli
