#include "inference/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "inference/settings.h"

namespace checkpoint::inference {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Json scaling_of(const Json& text) {
  return text["rope_scaling"].truthy() ? text["rope_scaling"] : text["rope_parameters"];
}

double positive(const Json& value) {
  if (!std::isfinite(value.number()) || value.number() <= 0) value.reject("a positive number");
  return value.number();
}

double positive_or(const Json& value, double fallback) {
  return value.truthy() ? positive(value) : fallback;
}

// `slowed` is 0 to leave a frequency as trained, and 1 to divide it by `factor`.
double slow_down(double frequency, double factor, double slowed) {
  return std::lerp(frequency, frequency / factor, std::clamp(slowed, 0.0, 1.0));
}

}  // namespace

Json rope_setting(const Json& text, std::string_view key) {
  return scaling_of(text)[key].or_else(text[key]);
}

Rope::Rope(const Json& text, std::size_t width, double usual_context)
    : width_(width),
      base_(positive_or(rope_setting(text, "rope_theta"), 10'000)),
      context_(positive_or(text["max_position_embeddings"], usual_context)),
      frequencies_(plain_frequencies(base_)) {
  const Json settings = scaling_of(text);
  const std::string type = settings["rope_type"].or_else(settings["type"]).text_or("default");
  constexpr std::string_view kTrained = "original_max_position_embeddings";
  const double trained_context = positive_or(text[kTrained].or_else(settings[kTrained]), context_);
  if (type == "linear") {
    for (double& frequency : frequencies_) frequency /= positive(settings["factor"]);
  } else if (type == "dynamic") {
    dynamic_factor_ = positive(settings["factor"]);
  } else if (type == "llama3") {
    scale_as_llama3(settings, trained_context);
  } else if (type == "yarn") {
    scale_as_yarn(settings, trained_context);
  } else if (type != "default") {
    lack(text, "the RoPE type " + type);
  }
}

std::vector<double> Rope::plain_frequencies(double base) const {
  std::vector<double> frequencies;
  for (std::size_t i = 0; i < width_; i += 2) {
    frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(width_)));
  }
  return frequencies;
}

// Both scalings slow the pairs that turned few times within the trained context. This one blends
// by the number of turns.
void Rope::scale_as_llama3(const Json& settings, double trained_context) {
  const double few = positive(settings["low_freq_factor"]);
  const double many = positive(settings["high_freq_factor"]);
  for (double& frequency : frequencies_) {
    const double turns = trained_context * frequency / kTurn;
    frequency = slow_down(frequency, positive(settings["factor"]),
                          turns <= few ? 1 : (many - turns) / std::max(many - few, 1e-9));
  }
}

// This one blends by the pair's number, and makes up for the flatter attention.
void Rope::scale_as_yarn(const Json& settings, double trained_context) {
  const double factor = positive_or(settings["factor"], context_ / trained_context);
  const auto width = static_cast<double>(width_);
  const auto pair_turning = [&](double turns) {
    return width / 2 * std::log(trained_context / (turns * kTurn)) / std::log(base_);
  };
  double first = std::max(pair_turning(positive_or(settings["beta_fast"], 32)), 0.0);
  double last = std::min(pair_turning(positive_or(settings["beta_slow"], 1)), width - 1);
  if (settings["truncate"].flag_or(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  const double span = last == first ? 0.001 : last - first;
  for (std::size_t pair = 0; pair < frequencies_.size(); ++pair) {
    frequencies_[pair] =
        slow_down(frequencies_[pair], factor, (static_cast<double>(pair) - first) / span);
  }

  const auto gain = [&](double weight) {
    return 1 + weight * std::log(std::max(factor, 1.0)) / 10;
  };
  const bool weighted = settings["mscale"].truthy() && settings["mscale_all_dim"].truthy();
  amplitude_ = settings["attention_factor"].number_or(
      weighted ? gain(settings["mscale"].number()) / gain(settings["mscale_all_dim"].number())
               : gain(1));
}

std::vector<float> Rope::angles(std::size_t first, std::size_t count, std::size_t step,
                                std::size_t length) const {
  std::vector<double> frequencies = frequencies_;
  const double excess = static_cast<double>(length) / context_ - 1;
  if (dynamic_factor_ != 0 && excess > 0) {
    const auto width = static_cast<double>(width_);
    frequencies =
        plain_frequencies(base_ * std::pow(1 + dynamic_factor_ * excess, width / (width - 2)));
  }
  std::vector<float> angles(count * width_);
  for (std::size_t row = 0; row < count; ++row) {
    for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
      const double angle = static_cast<double>(first + row * step) * frequencies[pair];
      angles[row * width_ + pair] = static_cast<float>(amplitude_ * std::cos(angle));
      angles[row * width_ + width_ / 2 + pair] = static_cast<float>(amplitude_ * std::sin(angle));
    }
  }
  return angles;
}

}  // namespace checkpoint::inference
