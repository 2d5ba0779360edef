// How much a finished verification may claim of the bytes.
#pragma once

#include "checkpoint/verify.h"
#include "inputs/download/download.h"

namespace checkpoint {

// `download` is null unless a download was verified. For `has_unproven_copies`, see ChecksumResult.
VerifiedBytes find_verified_bytes(const VerifyResult& result, const Download* download,
                                  bool has_unproven_copies);

}  // namespace checkpoint
