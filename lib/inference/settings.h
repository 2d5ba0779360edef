// What a config says about the forward pass, with transformers' defaults for what it leaves out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inference/rope.h"
#include "kernels/operations.h"
#include "model/families/qwen_hybrid.h"
#include "model/ple_spec.h"
#include "model/schema/blocks.h"

namespace checkpoint::inference {

struct LayerSettings {
  bool is_delta_net = false;
  std::size_t window = 0;  // of its attention; 0 for none
};

struct ExpertSettings {
  std::size_t count = 0;
  std::size_t per_token = 0;
  std::size_t width = 0;
  std::size_t shared_width = 0;  // 0 without a shared expert
  bool renormalize = true;       // whether the chosen ones' weights add up to one
};

struct IndexerSettings {
  std::size_t heads = 0;
  std::size_t width = 0;
  std::size_t block = 0;   // in tokens
  std::size_t budget = 0;  // in blocks
};

struct StreamSettings {
  std::size_t count = 0;
  std::size_t rank = 0;
};

struct NgramSettings {
  std::size_t layer = 0;
  TableSpec table;
  std::size_t taps = 0;
  std::uint64_t end_of_text = 0;
};

struct ModelSettings {
  std::size_t vocabulary = 0;
  std::size_t hidden = 0;
  bool tied_head = false;
  float epsilon = 0;
  float norm_base = 0;  // what a norm adds to its stored weights
  std::vector<LayerSettings> layers;

  Attention attention;
  Rope rope;
  std::optional<IndexerSettings> indexer;
  DeltaNetShape delta_net;
  kernels::Gate delta_net_gate = kernels::Gate::kSilu;

  std::size_t dense_width = 0;  // of the feed-forward block, where there are no experts
  std::optional<ExpertSettings> experts;
  std::optional<StreamSettings> streams;  // with hyper-connections
  std::optional<NgramSettings> ngrams;
};

bool has_forward_pass(std::string_view family);
// Throws unsupported.model for a family or a feature that the forward pass lacks.
ModelSettings read_settings(const ModelConfig& config);
[[noreturn]] void lack(const Json& config, const std::string& feature);

}  // namespace checkpoint::inference
