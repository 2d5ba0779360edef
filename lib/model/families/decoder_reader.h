// The steps that families share when they read a config into an Architecture.
//
// Config keys are of two kinds. Those that decide a tensor's name or shape are read directly, and
// a bad one throws: the model cannot be converted. Those that only the forward pass needs are read
// inside `for_inference`, and a bad one only keeps the model from being run.
#pragma once

#include <functional>
#include <optional>

#include "model/common_keys.h"
#include "model/config.h"
#include "model/standard_modules.h"

namespace checkpoint {

// What the family's config class in transformers assumes for absent keys.
struct RoutingDefaults {
  std::uint64_t num_experts_per_tok = 0;
  // Absent for a family that ignores this key and always renormalizes.
  std::optional<bool> norm_topk_prob;
};

// How a family stores the weights of its RMS norms.
enum class NormWeights { kAsUsed, kMinusOne };

class DecoderReader {
 public:
  DecoderReader(const ModelConfig& config, NormWeights norm_weights);

  [[nodiscard]] const Json& text() const { return text_; }
  [[nodiscard]] const StandardModules& modules() const { return modules_; }
  [[nodiscard]] std::uint64_t layer_count() const { return layer_count_; }

  // Calls `read`, and keeps what it throws as Architecture::inference_fault. Only the first fault
  // counts: after one, `read` is not called at all.
  void for_inference(const std::function<void()>& read);

  Heads read_heads(HeadDefaults defaults);
  Rope read_rope(const Heads& heads, const RopeDefaults& defaults);
  SoftmaxRouting read_routing(std::uint64_t expert_count, const RoutingDefaults& defaults);

  // The two kinds of feed-forward block, for the layer with this number.
  [[nodiscard]] GatedMlp dense_mlp(std::uint64_t layer) const;
  [[nodiscard]] MixtureOfExperts mixture(std::uint64_t layer, std::uint64_t expert_count,
                                         const SoftmaxRouting& routing) const;
  // A layer with a norm before each of its two blocks.
  [[nodiscard]] Layer pre_norm_layer(std::uint64_t layer, Mixer mixer,
                                     FeedForward feed_forward) const;

  // Puts the standard embedding before the layers, and the final norm and output head after them.
  [[nodiscard]] Architecture finish(std::vector<Layer> layers) const;

 private:
  Json text_;
  StandardModules modules_;
  std::uint64_t layer_count_;
  std::optional<Failure> inference_fault_;
};

// The module of a layer's attention, and of its feed-forward block.
std::string attention_module(std::uint64_t layer);
std::string feed_forward_module(std::uint64_t layer);

}  // namespace checkpoint
