#include "inference/devices.h"

#include <fmt/format.h>

#include "base/text.h"
#include "kernels/cpu/cpu_backend.h"
#include "pipeline/workers.h"

namespace checkpoint::inference {
namespace {

// A server takes nine tenths of a card or so, and needs the rest for its largest batches.
void leave_busy_gpu_alone(kernels::Gpu& gpu) {
  const auto [free, total] = gpu.memory();
  if (free >= total / 5) return;
  throw kernels::GpuError(
      fmt::format("the GPU is in use: only {} of {} are free", byte_size(free), byte_size(total)));
}

RunResult run_on_gpu(const RunRequest& request, const SmokeOptions& options, const Context& context,
                     std::unique_ptr<kernels::Gpu> gpu) {
  const bool is_automatic = options.device == Device::kAuto;
  if (is_automatic) leave_busy_gpu_alone(*gpu);
  const std::size_t buffer_bytes = std::min<std::size_t>(
      options.gpu_buffer_bytes, kernels::gpu_buffer_for(request.store.dense_bytes()));
  const auto backend =
      kernels::make_gpu_backend(std::move(gpu), buffer_bytes, [&] { check_stop(context); });
  try {
    RunResult result = run_model(request, *backend, context);
    result.smoke.device = Device::kCuda;
    if (!is_automatic || !request.looks_wrong || !request.looks_wrong(result.smoke)) return result;
  } catch (const Failure& failure) {
    if (!is_automatic || !failure.is(code::kSmokeNotFinite)) throw;
  }
  throw kernels::GpuError("the check failed on the GPU, and was repeated on the CPU");
}

}  // namespace

RunResult run_on_device(const RunRequest& request, const SmokeOptions& options,
                        const Context& context, const GpuOpener& open) {
  std::string reason;
  if (options.device != Device::kCpu) {
    // The whole run is inside the try: a GPU can also fail midway, for example when a server takes
    // the rest of its memory.
    try {
      return run_on_gpu(request, options, context, open());
    } catch (const kernels::GpuError& error) {
      reason = error.what();
    }
  }
  if (options.device == Device::kCuda) {
    fail(code::kSmokeNoGpu, {.message = "no usable GPU for CUDA: " + reason,
                             .fix = "use --device cpu, or --device auto to fall back to it"});
  }
  const auto cpu =
      kernels::make_cpu_backend({.threads = options.threads}, [&] { check_stop(context); });
  RunResult result = run_model(request, *cpu, context);
  result.smoke.device_reason = reason;
  return result;
}

}  // namespace checkpoint::inference
