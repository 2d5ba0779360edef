// Tells a fine-tuned tensor from a damaged one. Damage is local, or is noise. A tuned tensor is
// close to its base everywhere.
#pragma once

#include "base/bytes.h"

namespace checkpoint {

// Both are the same range of a tensor, from an offset that is a multiple of four. They may hold any
// stored form: floats of any width, scales, or packed codes.
bool looks_tuned(Bytes found, Bytes base);

}  // namespace checkpoint
