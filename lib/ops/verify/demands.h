// What a caller may demand of a verification beyond the absence of errors: --smoke, --require and
// --strict.
#pragma once

#include "checkpoint/verify.h"

namespace checkpoint {

bool wants_id(const VerifyOptions& options);

// Throws usage.invalid for an unknown check or code, before any work is done.
void check_demands(const VerifyOptions& options);

// Adds smoke.unavailable, require.unmet or strict.unmet to a report that has no error yet.
void enforce_demands(const VerifyOptions& options, VerifyResult& result);

}  // namespace checkpoint
