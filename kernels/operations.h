// The operations of a back end, other than multiplying by a stored matrix. Each is a struct of its
// arguments, in which every pointer is to the back end's own memory; routines.h has the code. An
// operation consists of `items()` independent items, which may run in any order or in parallel.
#pragma once

#include <variant>

#include "kernels/numbers.h"

namespace checkpoint::kernels {

// A strided view of activations as [token][group][value], where a group is a head or a stream. The
// steps are strides in floats; with a step of zero, all tokens or groups see the same values. An
// optional grid is absent if its data is null.
struct Grid {
  float* data = nullptr;
  std::size_t token_stride = 0;
  std::size_t group_stride = 0;

  [[nodiscard]] CHECKPOINT_HOST_DEVICE float* at(std::size_t token, std::size_t group = 0) const {
    return data + token * token_stride + group * group_stride;
  }
  [[nodiscard]] Grid from_token(std::size_t token) const {
    return {at(token), token_stride, group_stride};
  }
  [[nodiscard]] Grid from_value(std::size_t value) const {
    return {data + value, token_stride, group_stride};
  }
  [[nodiscard]] Grid grouped(std::size_t step) const { return {data, token_stride, step}; }
};

// The extent of a Grid. Unless an operation says otherwise, each group of each token is one item.
struct Dims {
  std::size_t tokens = 0;
  std::size_t groups = 0;
  std::size_t width = 0;  // of a group

  [[nodiscard]] std::size_t items() const { return tokens * groups; }
};

// out = in / sqrt(mean(in^2) + epsilon) * (weight_offset + weight), with the mean taken over each
// group. `out` may be the same as `in`.
struct Normalize : Dims {
  Grid in;
  Grid out;
  Grid weight;  // may be absent
  float weight_offset = 0;
  float epsilon = 0;
};

enum class Write : std::uint8_t { kAssign, kAccumulate };  // out = x, or out += x
enum class Gate : std::uint8_t { kNone, kSigmoid, kSilu };
// Whether each value has its own gate, or all values of a group use the group's first gate.
enum class GateScope : std::uint8_t { kPerValue, kPerGroup };

// Writes factor * in * kind(gate_factor * gate) to `out`, where `kind` is the gate's activation
// function. With Gate::kNone there is no gate. `out` may be the same as `in`.
struct ScaleAndGate : Dims {
  Grid in;
  Grid out;
  Write write = Write::kAssign;
  float factor = 1;
  Gate kind = Gate::kNone;
  Grid gate;
  float gate_factor = 1;
  GateScope gate_scope = GateScope::kPerValue;
};

// RoPE, in place: rotates the pair of values i and i + width / 2 of each group by angle i.
struct Rotate : Dims {
  Grid values;
  Grid angles;  // for each token, width / 2 cosines and then as many sines
};

// A token that is routed to an expert, and the weight that the expert's output has for it.
struct Assignment {
  std::uint32_t token = 0;
  float weight = 0;
};

enum class Direction : std::uint8_t { kGather, kScatterAdd };

// Moves an expert's tokens between the grid of all tokens and a compact one. For assignment i,
// kGather does packed[i] = all[token], and kScatterAdd does all[token] += weight * packed[i].
struct Dispatch : Dims {
  const Assignment* assignments = nullptr;  // no token may occur twice
  Grid all;
  Grid packed;
  Direction direction = Direction::kGather;
};

// out = silu of a causal convolution of each channel along the tokens.
struct Convolve {
  static constexpr std::size_t kChannelsPerItem = 256;

  std::size_t tokens = 0;
  std::size_t channels = 0;
  std::size_t taps = 0;
  std::size_t dilation = 1;
  const float* weight = nullptr;  // [channels][taps]
  // The inputs of the (taps - 1) * dilation tokens before these. It is updated for the next call.
  Grid past;
  Grid in;
  Grid out;

  [[nodiscard]] std::size_t items() const {
    return (channels + kChannelsPerItem - 1) / kChannelsPerItem;
  }
};

// The recurrence of a gated delta net. For each head, and for each token in turn:
//
//   state *= exp(-exp(log_decay) * softplus(step + step_bias))
//   state += sigmoid(strength) * outer(value - state * key, key)
//   out    = state * query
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

  [[nodiscard]] CHECKPOINT_HOST_DEVICE std::size_t items_per_head() const {
    return (width + kRowsPerItem - 1) / kRowsPerItem;
  }
  [[nodiscard]] std::size_t items() const { return heads * items_per_head(); }
};

// Causal softmax attention; the groups are the query heads. `keys` and `values` are indexed by the
// position in the sequence. In the other grids, token 0 is the one at position `start`.
struct Attend : Dims {
  std::size_t start = 0;
  std::size_t heads_per_key = 0;
  std::size_t window = 0;  // how many positions a token sees, its own included; 0 for all
  Grid queries;
  Grid keys;
  Grid values;
  Grid out;
  // Optional, from ChooseBlocks: [token][block]. A token skips each complete block for which it has
  // a zero here. It always sees the incomplete block at the end.
  Grid chosen;
  std::size_t block = 0;  // positions in a block
};

// For each token, scores the complete blocks of `block` positions up to it, as the sum over its
// query heads of max(0, dot(query, block's key)). Writes 1 to `chosen` for the best `budget`
// blocks, and 0 for the others. Of blocks with equal scores, the earliest wins.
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

// Writes one value for each group: sign(x) * sqrt(max(|x|, 1e-6)), where x = dot(left, right) /
// sqrt(width).
struct SignedRootDot : Dims {
  Grid left;
  Grid right;
  Grid out;
};

// If any value is NaN or infinite and `*first` is still zero, sets it to `step`. After a series of
// checks with different steps, it therefore tells which was the first to fail.
struct CheckFinite : Dims {
  Grid values;
  std::uint32_t* first = nullptr;
  std::uint32_t step = 0;
};

using Operation = std::variant<Normalize, ScaleAndGate, Rotate, Dispatch, Convolve, DeltaRule,
                               Attend, ChooseBlocks, SignedRootDot, CheckFinite>;

inline std::size_t items_of(const Operation& operation) {
  return std::visit([](const auto& chosen) { return chosen.items(); }, operation);
}

}  // namespace checkpoint::kernels
