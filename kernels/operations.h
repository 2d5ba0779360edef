// What a back end can do, besides multiplying by a stored matrix. Every pointer is to the back
// end's own memory. An operation falls into items that may run in any order or at once.
#pragma once

#include <variant>

#include "kernels/numbers.h"

namespace checkpoint::kernels {

// Activations as [token][group][value], where a group is a head or a stream. A step of zero
// repeats the same values.
struct Grid {
  float* data = nullptr;
  std::size_t token_step = 0;
  std::size_t group_step = 0;

  [[nodiscard]] CHECKPOINT_ANYWHERE float* at(std::size_t token, std::size_t group = 0) const {
    return data + token * token_step + group * group_step;
  }
  [[nodiscard]] Grid from_token(std::size_t token) const {
    return {at(token), token_step, group_step};
  }
  [[nodiscard]] Grid from_value(std::size_t value) const {
    return {data + value, token_step, group_step};
  }
  [[nodiscard]] Grid grouped(std::size_t step) const { return {data, token_step, step}; }
};

struct Dims {
  std::size_t tokens = 0;
  std::size_t groups = 0;
  std::size_t width = 0;  // of a group

  [[nodiscard]] std::size_t items() const { return tokens * groups; }
};

// out = in / sqrt(mean(in^2) + epsilon) * (base + weight). May work in place.
struct Normalize : Dims {
  Grid in;
  Grid out;
  Grid weight;  // may be absent
  float base = 0;
  float epsilon = 0;
};

enum class Gate : std::uint8_t { kNone, kSigmoid, kSilu };

// out = or += factor * in * kind(gate_factor * gate). May work in place.
struct Blend : Dims {
  Grid in;
  Grid out;
  bool accumulate = false;
  float factor = 1;
  Gate kind = Gate::kNone;
  Grid gate;
  float gate_factor = 1;
  bool one_gate_per_group = false;
};

// Turns value i of each group with value i + width / 2, in place.
struct Rotate : Dims {
  Grid values;
  Grid angles;  // for each token, width / 2 cosines and then as many sines
};

// A token's share in an expert.
struct Assignment {
  std::uint32_t token = 0;
  float weight = 0;
};

// Copies each assigned token to `packed`, or adds it back from there by its weight.
struct Dispatch : Dims {
  const Assignment* assignments = nullptr;  // of distinct tokens
  Grid all;
  Grid packed;
  bool back = false;
};

// out = silu of a causal convolution of each channel along the tokens.
struct Convolve {
  static constexpr std::size_t kChannelsPerItem = 256;

  std::size_t tokens = 0;
  std::size_t channels = 0;
  std::size_t taps = 0;
  std::size_t dilation = 1;
  const float* weight = nullptr;  // [channels][taps]
  Grid past;                      // the (taps - 1) * dilation tokens before; updated
  Grid in;
  Grid out;

  [[nodiscard]] std::size_t items() const {
    return (channels + kChannelsPerItem - 1) / kChannelsPerItem;
  }
};

// The gated delta rule, token after token.
struct DeltaRule {
  static constexpr std::size_t kRowsPerItem = 8;

  std::size_t tokens = 0;
  std::size_t heads = 0;
  std::size_t heads_per_key = 0;
  std::size_t width = 0;  // of a key and of a value
  Grid queries;
  Grid keys;
  Grid values;
  Grid strengths;  // one for each head, before the sigmoid
  Grid steps;      // one for each head, before the bias and the softplus
  const float* step_bias = nullptr;
  const float* log_decay = nullptr;
  float* state = nullptr;  // [heads][value][key]; updated
  Grid out;

  [[nodiscard]] CHECKPOINT_ANYWHERE std::size_t items_per_head() const {
    return (width + kRowsPerItem - 1) / kRowsPerItem;
  }
  [[nodiscard]] std::size_t items() const { return heads * items_per_head(); }
};

// Causal attention. Keys and values count from position 0, the rest from `start`.
struct Attend : Dims {
  std::size_t start = 0;
  std::size_t heads_per_key = 0;
  std::size_t window = 0;  // how many positions a token sees, its own included; 0 for all
  Grid queries;
  Grid keys;
  Grid values;
  Grid out;
  Grid chosen;  // if present, a whole block is seen only where this is not zero
  std::size_t block = 0;
};

// For each token, marks the `budget` whole blocks up to it that its queries score highest.
struct ChooseBlocks : Dims {
  std::size_t start = 0;
  std::size_t block = 0;
  std::size_t budget = 0;
  Grid queries;
  Grid keys;    // one for each block
  Grid scores;  // scratch, as large as `chosen`
  Grid chosen;

  [[nodiscard]] std::size_t items() const { return tokens; }
};

// One value for each group: the signed square root of dot(left, right) / sqrt(width).
struct Agreement : Dims {
  Grid left;
  Grid right;
  Grid out;
};

// Sets `*first` to `step` if it is still zero and a value is NaN or infinite.
struct Watch : Dims {
  Grid values;
  std::uint32_t* first = nullptr;
  std::uint32_t step = 0;
};

using Operation = std::variant<Normalize, Blend, Rotate, Dispatch, Convolve, DeltaRule, Attend,
                               ChooseBlocks, Agreement, Watch>;

inline std::size_t items_of(const Operation& operation) {
  return std::visit([](const auto& chosen) { return chosen.items(); }, operation);
}

}  // namespace checkpoint::kernels
