// Choosing the back end, and falling back from the GPU to the CPU.
#pragma once

#include "inference/model_run.h"
#include "kernels/cuda/gpu.h"

namespace checkpoint::inference {

using GpuOpener = std::function<std::unique_ptr<kernels::Gpu>()>;

// Runs the request on the device that the options choose. Throws smoke.no_gpu if they demand a GPU
// and it is absent or fails. Under Device::kAuto, the CPU has the last word on any run that fails
// on the GPU. Tests pass an `open` that returns an emulated GPU.
RunResult run_on_device(const RunRequest& request, const SmokeOptions& options,
                        const Context& context, const GpuOpener& open = kernels::open_gpu);

}  // namespace checkpoint::inference
