// How much GPU memory this machine has.
#pragma once

#include <optional>
#include <string>
#include "io/platform.h"

namespace checkpoint {

// The largest card that CUDA_VISIBLE_DEVICES allows. It asks nvidia-smi, because a CUDA context of
// our own would take memory from a server that is running on the card.
platform::Capacity gpu_capacity(const Context& context = {});

}  // namespace checkpoint
