// One run of a model on one back end: it measures the perplexity of a text, and then continues a
// prompt by always taking the most probable token.
#pragma once

#include "base/context.h"
#include "checkpoint/smoke.h"
#include "inference/model.h"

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

}  // namespace checkpoint::inference
