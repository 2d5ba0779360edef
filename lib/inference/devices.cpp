#include "inference/devices.h"

#include "kernels/cpu/cpu_backend.h"
#include "pipeline/workers.h"

namespace checkpoint::inference {

RunResult run_on_device(const RunRequest& request, const SmokeOptions& options,
                        const Controls& controls, const GpuOpener& open) {
  const kernels::Poll poll = [&] { check_stop(controls); };
  std::string reason;
  if (options.device != Device::kCpu) {
    // The whole run is inside the try: a GPU can also fail midway, for example when a server takes
    // the rest of its memory.
    try {
      const auto gpu = kernels::make_gpu_backend(open(), options.gpu_buffer_bytes, poll);
      RunResult result = run_model(request, *gpu, controls);
      result.smoke.device = Device::kCuda;
      return result;
    } catch (const kernels::GpuError& error) {
      reason = error.what();
    }
  }
  if (options.device == Device::kCuda) {
    fail(code::kSmokeNoGpu, {.message = "no usable GPU for CUDA: " + reason,
                             .fix = "use --device cpu, or --device auto to fall back to it"});
  }
  const auto cpu = kernels::make_cpu_backend({.threads = options.threads}, poll);
  RunResult result = run_model(request, *cpu, controls);
  result.smoke.device_reason = reason;
  return result;
}

}  // namespace checkpoint::inference
