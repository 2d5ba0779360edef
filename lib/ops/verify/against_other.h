// The checks "id" and "against".
#pragma once

#include "checkpoint/verify.h"
#include "ops/verify/content_id.h"

namespace checkpoint {

// Adds the check "id", and returns the contents if they are complete. `expected` may be empty.
std::optional<Contents> check_id(const Directory& directory, const ContentHasher& hasher,
                                 const std::string& expected, VerifyResult& result);

// Adds the check "against". It reads all of `other`, and runs both models if `smoke` is not null.
void check_against_other(const Directory& directory, const Contents& contents,
                         const Location& other, const SmokeOptions* smoke, const Context& context,
                         VerifyResult& result);

}  // namespace checkpoint
