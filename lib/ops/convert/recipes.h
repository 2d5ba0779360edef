// A recipe is a digest of where a tensor's bytes come from: the Hub's hashes of the source files,
// and the ranges in them. Two tensors of one name and recipe are equal, so one of them can stand in
// for the other without a byte being fetched.
#pragma once

#include "inputs/download/hub_hashes.h"
#include "ops/convert/conversion.h"

namespace checkpoint {

// Sets all that the conversion's index says of the Hub's hashes: the source hashes, the changed
// sources and the recipes. A tensor gets a recipe, and with it Grounds::kHub, only if each file
// that it is made from has met its hash.
void record_hash_results(const Download& download, const HashResults& results,
                         Conversion& conversion);

}  // namespace checkpoint
