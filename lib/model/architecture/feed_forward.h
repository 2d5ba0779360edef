// Feed-forward blocks: those that transform each token by itself.
#pragma once

#include <cmath>
#include <string_view>
#include <variant>

#include "model/architecture/modules.h"

namespace checkpoint {

// g * sigmoid(slope * g + cubic * g^3) * (u + up_offset), where the gate g is at most `limit` and
// the value u lies within +-limit. The defaults make SwiGLU.
struct Activation {
  float slope = 1;
  float cubic = 0;
  float limit = INFINITY;
  float up_offset = 0;
};

// down(activation(gate(x), up(x)))
struct GatedMlp {
  Linear gate_up;  // only the gate, if there is an `up`
  Linear down;
  std::optional<Linear> up;  // in families where the engine does not join the two
  Activation activation;
};

// How a download stores a layer's experts.
enum class ExpertStorage {
  kUsual,        // one by one in any scheme, or unquantized and stacked
  kStacked,      // unquantized and stacked, with or without each matrix transposed
  kBiasedMxfp4,  // stacked with biases. Rows of gate and up alternate
};

// One layer's routed experts: `count` gated MLPs of the same size. The engine stores them as two
// banks, each of which holds one matrix for every expert.
struct Experts {
  std::string module;
  std::uint64_t count = 0;
  std::uint64_t hidden = 0;  // of an expert's input and output
  std::uint64_t width = 0;   // of its inner layer
  // What the download calls each expert's three matrices.
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
  ExpertStorage storage = ExpertStorage::kUsual;
  Activation activation;

  // The two banks, as the schema's StoredForm::module identifies them.
  [[nodiscard]] std::string gate_up_bank() const { return module + ".gate_up_proj"; }
  [[nodiscard]] std::string down_bank() const { return module + ".down_proj"; }
};

enum class Scoring { kSoftmax, kSigmoid, kRootOfSoftplus };

// Sends each token to the experts with the best scores, which also weigh their outputs.
struct Routing {
  std::uint64_t experts_per_token = 0;
  bool renormalize = true;  // whether the chosen experts' weights are scaled to add up to one
  Scoring scoring = Scoring::kSoftmax;
  float input_scale = 1;   // multiplies the router's output
  float weight_scale = 1;  // multiplies the weights, last of all
  // Only the best `chosen_groups` of `groups` compete. A group is as good as its two best experts.
  std::uint64_t groups = 1;
  std::uint64_t chosen_groups = 1;
  std::optional<Parameter> bias;              // sways the choice, but not the weights
  std::optional<Parameter> expert_scales;     // multiplies each expert's weight
  std::optional<Parameter> experts_by_token;  // [vocabulary, experts_per_token]; makes the choice
};

// An MLP that every token goes through.
struct SharedExpert {
  GatedMlp mlp;
  std::optional<Linear> gate;  // the sigmoid of its one value scales the output
};

struct MixtureOfExperts {
  Linear router;  // one score for each expert
  Routing routing;
  Experts experts;
  std::optional<SharedExpert> shared;
  std::optional<DType> router_type;  // see TensorSpec::cast_to
};

// The sum of a dense MLP and a mixture of experts. Each has norms of its own, and so has the
// router.
struct ParallelExperts {
  RmsNorm mlp_input_norm;
  GatedMlp mlp;
  RmsNorm mlp_output_norm;
  RmsNorm router_norm;
  RmsNorm experts_input_norm;
  MixtureOfExperts mixture;
  RmsNorm experts_output_norm;
};

using FeedForward = std::variant<GatedMlp, MixtureOfExperts, ParallelExperts>;

}  // namespace checkpoint
