// One run of a model on one back end: it measures the perplexity of a text, and then continues a
// prompt by always taking the most probable token.
#pragma once

#include "base/context.h"
#include "checkpoint/smoke.h"
#include "inference/model.h"
#include "kernels/cuda/gpu.h"

namespace checkpoint::inference {

struct RunRequest {
  const Architecture& architecture;
  const WeightStore& store;
  Tables tables;
  std::vector<std::uint32_t> prompt;
  std::size_t max_tokens = 0;       // how many to generate
  std::vector<std::uint32_t> text;  // whose perplexity is measured; may be empty
  bool keep_logits = false;
  std::vector<std::uint32_t> stop_tokens;  // generation ends after any of these
  // Whether the caller would blame the model for this result. May be empty.
  std::function<bool(const SmokeResult&)> looks_wrong;
};

struct RunResult {
  // The caller fills in `device`, `device_reason`, `continuation` and `seconds`.
  SmokeResult smoke;
  // With `keep_logits`, one row for each token of the prompt and each generated token.
  std::vector<float> logits;
};

RunResult run_model(const RunRequest& request, kernels::Backend& backend, const Context& context);

// Choosing the back end, and falling back from the GPU to the CPU.
using GpuOpener = std::function<std::unique_ptr<kernels::Gpu>()>;

// Runs the request on the device that the options choose. Throws smoke.no_gpu if they demand a GPU
// and it is absent or fails. Under Device::kAuto, the CPU has the last word on any run that fails
// on the GPU. Tests pass an `open` that returns an emulated GPU.
RunResult run_on_device(const RunRequest& request, const SmokeOptions& options,
                        const Context& context, const GpuOpener& open = kernels::open_gpu);

}  // namespace checkpoint::inference
