// The engine's --quant-backend: a list of layer[.kind]=kernel.
#pragma once

#include <string>
#include <string_view>

namespace checkpoint {

// The kernel asked for NVFP4 experts, the only choice that changes what is written. Empty for the
// portable one. Throws usage.invalid for anything that the engine would refuse.
std::string nvfp4_expert_kernel(std::string_view quant_backend);

}  // namespace checkpoint
