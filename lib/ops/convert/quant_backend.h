// The engine's --quant-backend: a list of layer[.kind]=kernel.
#pragma once

#include <string>
#include <string_view>

namespace checkpoint {

// Returns the kernel chosen for NVFP4 experts, which is the only choice that changes the output.
// Returns an empty string for the default, portable kernel (triton). Throws usage.invalid for any
// value that the engine would refuse.
std::string nvfp4_expert_kernel(std::string_view quant_backend);

}  // namespace checkpoint
