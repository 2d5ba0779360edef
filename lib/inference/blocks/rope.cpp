#include "inference/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace checkpoint::inference {
namespace {

constexpr double kFullRotation = 2 * std::numbers::pi;

// `amount` is 0 to leave the frequency as it is, and 1 to divide it by `factor`.
double slow_down(double frequency, double factor, double amount) {
  return std::lerp(frequency, frequency / factor, std::clamp(amount, 0.0, 1.0));
}

// Computes each pair's frequency, in radians per position. It has an overload for each scaling.
struct Frequencies {
  const Rope& rope;

  [[nodiscard]] double width() const { return static_cast<double>(rope.width); }

  [[nodiscard]] std::vector<double> unscaled() const {
    std::vector<double> frequencies;
    for (std::size_t i = 0; i < rope.width; i += 2) {
      frequencies.push_back(std::pow(rope.base, -static_cast<double>(i) / width()));
    }
    return frequencies;
  }

  std::vector<double> operator()(const NoScaling& /*scaling*/) const { return unscaled(); }

  std::vector<double> operator()(const Llama3Scaling& scaling) const {
    const double few = scaling.few_rotations;
    const double many = scaling.many_rotations;
    std::vector<double> frequencies = unscaled();
    for (double& frequency : frequencies) {
      const double rotations = scaling.trained_context * frequency / kFullRotation;
      const double amount = rotations <= few ? 1 : (many - rotations) / std::max(many - few, 1e-9);
      frequency = slow_down(frequency, scaling.factor, amount);
    }
    return frequencies;
  }

  std::vector<double> operator()(const ProportionalScaling& scaling) const {
    std::vector<double> frequencies = unscaled();
    for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
      frequencies[pair] = pair < scaling.turning_pairs ? frequencies[pair] / scaling.factor : 0;
    }
    return frequencies;
  }

  std::vector<double> operator()(const YarnScaling& scaling) const {
    // The fractional index of the pair that makes this many rotations in the trained context.
    const auto pair_with = [&](double rotations) {
      return width() / 2 * std::log(scaling.trained_context / (rotations * kFullRotation)) /
             std::log(rope.base);
    };
    double first = std::max(pair_with(scaling.many_rotations), 0.0);
    double last = std::min(pair_with(scaling.few_rotations), width() - 1);
    if (scaling.rounds_bounds) {
      first = std::floor(first);
      last = std::ceil(last);
    }
    const double span = last == first ? 0.001 : last - first;
    std::vector<double> frequencies = unscaled();
    for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
      frequencies[pair] =
          slow_down(frequencies[pair], scaling.factor, (static_cast<double>(pair) - first) / span);
    }
    return frequencies;
  }
};

}  // namespace

std::vector<float> rope_angles(const Rope& rope, Positions positions) {
  const std::vector<double> frequencies = std::visit(Frequencies{rope}, rope.scaling);
  const auto* yarn = std::get_if<YarnScaling>(&rope.scaling);
  const double amplitude = yarn != nullptr ? yarn->amplitude : 1;
  std::vector<float> angles(positions.count * rope.width);
  for (std::size_t row = 0; row < positions.count; ++row) {
    const auto position = static_cast<double>(positions.first + row * positions.stride);
    float* cosines = &angles[row * rope.width];
    float* sines = cosines + frequencies.size();
    for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
      cosines[pair] = static_cast<float>(amplitude * std::cos(position * frequencies[pair]));
      sines[pair] = static_cast<float>(amplitude * std::sin(position * frequencies[pair]));
    }
  }
  return angles;
}

Rotator::Rotator(ModelState& model, const Rope& rope) : workspace_(model.workspace), rope_(rope) {
  if (rope.width == 0) return;
  std::vector<Rope>& ropes = model.ropes;
  number_ = static_cast<std::size_t>(std::ranges::find(ropes, rope) - ropes.begin());
  if (number_ == ropes.size()) ropes.push_back(rope);
}

void Rotator::run(Dims heads, Grid values, Grid angles, float direction) const {
  workspace_.run(kernels::Rotate{{heads.tokens, heads.groups, rope_.width},
                                 values.from_value(rope_.is_at_end ? heads.width - rope_.width : 0),
                                 angles,
                                 rope_.pairs_neighbours,
                                 direction});
}

void Rotator::rotate(const Step& step, Dims heads, Grid values) const {
  if (rope_.width > 0) run(heads, values, step.angles[number_], 1);
}

void Rotator::rotate_back(const Step& step, Dims heads, Grid values) const {
  if (rope_.width > 0) run(heads, values, step.angles[number_], -1);
}

void Rotator::rotate_blocks(std::size_t first, std::size_t block, Dims heads, Grid values) const {
  if (rope_.width == 0) return;
  const Positions positions{.first = first * block, .count = heads.tokens, .stride = block};
  run(heads, values, workspace_.upload(rope_angles(rope_, positions), rope_.width), 1);
}

}  // namespace checkpoint::inference
