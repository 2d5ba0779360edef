// One run of a model on one back end: the perplexity of a text, then greedy decoding.
#pragma once

#include "checkpoint/controls.h"
#include "checkpoint/smoke.h"
#include "inference/ngram_layer.h"

namespace checkpoint::inference {

struct Trial {
  const ModelSettings& settings;
  const WeightStore& store;
  RowReader* table = nullptr;
  std::vector<std::uint32_t> prompt;
  std::size_t max_tokens = 0;
  std::vector<std::uint32_t> text;  // for the perplexity; may be empty
  bool keep_logits = false;
};

struct TrialResult {
  SmokeResult smoke;          // without what only the caller knows: device, text, total time
  std::vector<float> logits;  // if kept: for the prompt and all that was generated
};

TrialResult run_trial(const Trial& trial, kernels::Backend& backend, const Controls& controls);

}  // namespace checkpoint::inference
