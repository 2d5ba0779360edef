// A download against the Hub's hashes that were stored beside it. Needs no network.
#pragma once

#include "checkpoint/controls.h"
#include "inputs/download/download.h"

namespace checkpoint {

// Adds the check "hashes", which is skipped unless every weight file has one.
void check_hub_hashes(const Download& download, const Controls& controls, Report& report);

}  // namespace checkpoint
