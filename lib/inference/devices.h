// Choosing the back end, and falling back from the GPU to the CPU.
#pragma once

#include "inference/trial.h"
#include "kernels/cuda/gpu.h"

namespace checkpoint::inference {

using GpuOpener = std::function<std::unique_ptr<kernels::Gpu>()>;

// Throws smoke.no_gpu if the options demand a GPU and it is absent or fails.
TrialResult run_on_device(const Trial& trial, const SmokeOptions& options, const Controls& controls,
                          const GpuOpener& open = kernels::open_gpu);

}  // namespace checkpoint::inference
