// Compares every tensor of an FTW directory with what its download converts to. Writes nothing.
#pragma once

#include "checkpoint/controls.h"
#include "ops/verify/checksum_check.h"

namespace checkpoint {

// Adds the check "source". The directory's structure must have passed its checks.
void check_against_source(const Directory& directory, const Location& source,
                          const ChecksumResult& checksums, const Controls& controls,
                          Report& report);

}  // namespace checkpoint
