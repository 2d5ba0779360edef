// Checks a download against the hashes that the Hub's client stored beside it. Needs no network.
#pragma once

#include "checkpoint/controls.h"
#include "inputs/download/download.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

// Adds the check "hashes". It is marked as skipped unless every weight file has a stored hash.
// `observer`, if given, sees all that is read.
void check_hub_hashes(const Download& download, const Controls& controls, Report& report,
                      const BlockObserver& observer = {});

}  // namespace checkpoint
