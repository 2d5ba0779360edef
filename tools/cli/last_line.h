// The result of a verification, which ft-checkpoint --verify shows too.
#pragma once

#include "checkpoint/verify.h"
#include "cli/console.h"

namespace checkpoint::cli {

// The checks, the inference, the findings, and a last line that says no more than was proven.
void say_verification(Console& console, const VerifyResult& result);
// The fields beside the report's.
nlohmann::ordered_json verification_fields(const VerifyResult& result);

}  // namespace checkpoint::cli
