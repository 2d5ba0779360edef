// The code of the operations, written once for both back ends. Each `perform` computes one item
// with a Team: a group of lanes that work together. On the GPU that is a warp, and on the CPU one
// thread with its vector unit. A Team has these methods:
//
//   each(count, f)     calls f(i) for every i below count; the same i always goes to the same lane
//   sum(count, f)      returns the sum of those calls to every lane
//   dot(a, b, count)   returns the sum of a[i] * b[i] to every lane
//   once(f)            calls f in one lane only
//   sync()             a barrier, after which every lane sees what the others wrote
//   set_if_zero(p, v)  atomically sets *p to v if it is zero
//
// Every function here must be a template over Team. The CPU back end compiles this file once for
// each instruction set, and the linker would merge the copies of a plain inline function.
#pragma once

#include "kernels/operations.h"

namespace checkpoint::kernels {

template <typename Team>
CHECKPOINT_KERNEL void perform(const Normalize& op, Team team, std::size_t item) {
  const std::size_t token = item / op.groups;
  const std::size_t group = item % op.groups;
  const float* in = op.in.at(token, group);
  float* out = op.out.at(token, group);
  const float squares = team.dot(in, in, op.width);
  // If the sum of squares overflows, `squares - squares` makes the scale NaN. Without it the scale
  // would be zero, and the check for NaN and infinity would miss the overflow.
  const float scale = (1.0F + (squares - squares)) /  // NOLINT(misc-redundant-expression)
                      sqrtf(squares / static_cast<float>(op.width) + op.epsilon);
  const float offset = op.weight_offset;
  if (op.weight.data == nullptr) {
    team.each(op.width, [=](std::size_t i) { out[i] = in[i] * scale * offset; });
  } else {
    const float* weight = op.weight.at(token, group);
    team.each(op.width, [=](std::size_t i) { out[i] = in[i] * scale * (offset + weight[i]); });
  }
}

template <typename Team>
CHECKPOINT_KERNEL void perform(const ScaleAndGate& op, Team team, std::size_t item) {
  const std::size_t token = item / op.groups;
  const std::size_t group = item % op.groups;
  const float* in = op.in.at(token, group);
  float* out = op.out.at(token, group);
  const auto write = [&](auto multiplier) {
    if (op.write == Write::kAccumulate) {
      team.each(op.width, [=](std::size_t i) { out[i] += in[i] * multiplier(i); });
    } else {
      team.each(op.width, [=](std::size_t i) { out[i] = in[i] * multiplier(i); });
    }
  };
  const float factor = op.factor;
  if (op.kind == Gate::kNone) return write([=](std::size_t) { return factor; });
  const float* gate = op.gate.at(token, group);
  const float gate_factor = op.gate_factor;
  const float linear = op.kind == Gate::kSilu ? 1.0F : 0.0F;
  const auto gated = [=](std::size_t i) {
    const float x = gate[i] * gate_factor;
    return factor * sigmoid(x) * (linear * x + (1.0F - linear));
  };
  if (op.gate_scope == GateScope::kPerValue) return write(gated);
  const float shared = gated(0);
  write([=](std::size_t) { return shared; });
}

template <typename Team>
CHECKPOINT_KERNEL void perform(const Rotate& op, Team team, std::size_t item) {
  const std::size_t half = op.width / 2;
  float* values = op.values.at(item / op.groups, item % op.groups);
  const float* angles = op.angles.at(item / op.groups);
  team.each(half, [=](std::size_t i) {
    const float x = values[i];
    const float y = values[half + i];
    values[i] = x * angles[i] - y * angles[half + i];
    values[half + i] = y * angles[i] + x * angles[half + i];
  });
}

template <typename Team>
CHECKPOINT_KERNEL void perform(const Dispatch& op, Team team, std::size_t item) {
  float* all = op.all.at(op.assignments[item].token);
  float* packed = op.packed.at(item);
  const float weight = op.assignments[item].weight;
  if (op.direction == Direction::kScatterAdd) {
    team.each(op.width, [=](std::size_t i) { all[i] += weight * packed[i]; });
  } else {
    team.each(op.width, [=](std::size_t i) { packed[i] = all[i]; });
  }
}

template <typename Team>
CHECKPOINT_KERNEL void perform(const Convolve& op, Team team, std::size_t item) {
  constexpr std::size_t kMost = Convolve::kChannelsPerItem;
  const std::size_t first = item * kMost;
  const std::size_t count = op.channels - first < kMost ? op.channels - first : kMost;
  const std::size_t reach = (op.taps - 1) * op.dilation;
  const auto input = [&](std::size_t time) {  // time 0 is the oldest token in `past`
    return (time < reach ? op.past.at(time) : op.in.at(time - reach)) + first;
  };
  const std::size_t taps = op.taps;
  for (std::size_t token = 0; token < op.tokens; ++token) {
    float* out = op.out.at(token) + first;
    team.each(count, [=](std::size_t i) { out[i] = 0; });
    for (std::size_t tap = 0; tap < taps; ++tap) {
      const float* in = input(token + tap * op.dilation);
      const float* weight = op.weight + first * taps + tap;
      team.each(count, [=](std::size_t i) { out[i] += in[i] * weight[i * taps]; });
    }
    team.each(count, [=](std::size_t i) { out[i] *= sigmoid(out[i]); });
  }
  for (std::size_t time = 0; time < reach; ++time) {
    const float* from = input(time + op.tokens);
    float* to = input(time);
    team.each(count, [=](std::size_t i) { to[i] = from[i]; });
  }
}

// Each row of a head's state is updated independently of the others, so an item is a few rows.
template <typename Team>
CHECKPOINT_KERNEL void perform(const DeltaRule& op, Team team, std::size_t item) {
  const std::size_t head = item / op.items_per_head();
  const std::size_t first = item % op.items_per_head() * DeltaRule::kRowsPerItem;
  const float rate = expf(op.log_decay[head]);
  for (std::size_t token = 0; token < op.tokens; ++token) {
    const float step = op.steps.at(token)[head] + op.step_bias[head];
    const float decay = expf(-rate * (step > 20.0F ? step : log1pf(expf(step))));
    const float strength = sigmoid(op.strengths.at(token)[head]);
    const float* query = op.queries.at(token, head / op.heads_per_key);
    const float* key = op.keys.at(token, head / op.heads_per_key);
    for (std::size_t row = first; row < first + DeltaRule::kRowsPerItem && row < op.width; ++row) {
      float* state = op.state + (head * op.width + row) * op.width;
      const float predicted = decay * team.dot(state, key, op.width);
      const float change = strength * (op.values.at(token, head)[row] - predicted);
      team.each(op.width, [=](std::size_t i) { state[i] = decay * state[i] + change * key[i]; });
      const float output = team.dot(state, query, op.width);
      team.once([&] { op.out.at(token, head)[row] = output; });
    }
  }
}

// An online softmax: scores are taken in small batches, and the running sums are rescaled whenever
// a higher score appears. So no memory is needed for all of a token's scores.
template <typename Team>
CHECKPOINT_KERNEL void perform(const Attend& op, Team team, std::size_t item) {
  constexpr std::size_t kBatch = 16;
  constexpr float kMaskedScore = -3e38F;
  // Consecutive items are tokens of the same head, so they find its keys in the processor's cache.
  const std::size_t token = item % op.tokens;
  const std::size_t head = item / op.tokens;
  const std::size_t key_head = head / op.heads_per_key;
  const std::size_t end = op.start + token + 1;
  const std::size_t in_complete_blocks = op.chosen.data == nullptr ? 0 : end / op.block * op.block;
  const float scale = 1.0F / sqrtf(static_cast<float>(op.width));
  const float* query = op.queries.at(token, head);
  float* out = op.out.at(token, head);
  team.each(op.width, [=](std::size_t i) { out[i] = 0; });

  float max_score = kMaskedScore;
  float total = 0;
  for (std::size_t next = op.window != 0 && end > op.window ? end - op.window : 0; next < end;) {
    float weights[kBatch];
    const float* values[kBatch];
    const float earlier_max = max_score;
    std::size_t count = 0;
    for (; next < end && count < kBatch; ++next) {
      if (next < in_complete_blocks && op.chosen.at(token)[next / op.block] == 0) continue;
      const float score = scale * team.dot(query, op.keys.at(next, key_head), op.width);
      max_score = score > max_score ? score : max_score;
      values[count] = op.values.at(next, key_head);
      weights[count++] = score;
    }
    if (count == 0) break;
    for (; count < kBatch; ++count) {
      weights[count] = kMaskedScore;
      values[count] = values[0];
    }
    for (float& weight : weights) weight = exponential(weight - max_score);
    const float rescale = exponential(earlier_max - max_score);
    total *= rescale;
    for (const float weight : weights) total += weight;
    team.each(op.width, [&](std::size_t i) {
      float sum = out[i] * rescale;
      CHECKPOINT_UNROLL
      for (std::size_t k = 0; k < kBatch; ++k) sum += weights[k] * values[k][i];
      out[i] = sum;
    });
  }
  team.each(op.width, [=](std::size_t i) { out[i] /= total; });
}

template <typename Team>
CHECKPOINT_KERNEL void perform(const ChooseBlocks& op, Team team, std::size_t token) {
  const std::size_t blocks = (op.start + token + 1) / op.block;
  float* scores = op.scores.at(token);
  for (std::size_t block = 0; block < blocks; ++block) {
    float score = 0;
    for (std::size_t head = 0; head < op.groups; ++head) {
      const float match = team.dot(op.queries.at(token, head), op.keys.at(block), op.width);
      score += match > 0 ? match : 0;
    }
    team.once([=] { scores[block] = score; });
  }
  team.sync();
  for (std::size_t block = 0; block < blocks; ++block) {
    const float own = scores[block];
    const float ahead = team.sum(blocks, [=](std::size_t other) {
      return (other < block ? scores[other] >= own : scores[other] > own) ? 1.0F : 0.0F;
    });
    team.once([&] { op.chosen.at(token)[block] = ahead < static_cast<float>(op.budget) ? 1 : 0; });
  }
}

template <typename Team>
CHECKPOINT_KERNEL void perform(const SignedRootDot& op, Team team, std::size_t item) {
  const std::size_t token = item / op.groups;
  const std::size_t group = item % op.groups;
  const float match = team.dot(op.left.at(token, group), op.right.at(token, group), op.width) /
                      sqrtf(static_cast<float>(op.width));
  const float root = sqrtf(fabsf(match) < 1e-6F ? 1e-6F : fabsf(match));
  team.once([&] { *op.out.at(token, group) = match == 0 ? 0 : copysignf(root, match); });
}

template <typename Team>
CHECKPOINT_KERNEL void perform(const CheckFinite& op, Team team, std::size_t item) {
  const float* values = op.values.at(item / op.groups, item % op.groups);
  // Zero times a NaN or an infinity is NaN, and times anything else zero.
  if (team.sum(op.width, [=](std::size_t i) { return values[i] * 0.0F; }) == 0) return;
  team.once([&] { team.set_if_zero(op.first, op.step); });
}

}  // namespace checkpoint::kernels
