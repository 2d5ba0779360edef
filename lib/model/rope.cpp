#include "model/rope.h"

#include <algorithm>
#include <cmath>

#include "model/common_keys.h"
#include "model/config.h"

namespace checkpoint {
namespace {

std::uint64_t read_rotated_width(const Json& text, std::uint64_t head_width,
                                 std::optional<double> default_fraction) {
  const double fraction =
      default_fraction ? rope_setting(text, "partial_rotary_factor").number_or(*default_fraction)
                       : 1;
  const bool in_range = fraction > 0 && fraction <= 1;
  const auto width =
      in_range ? static_cast<std::uint64_t>(static_cast<double>(head_width) * fraction) : 0;
  return rotated_width(text, width, head_width);
}

double read_yarn_amplitude(const Json& settings, double factor) {
  const auto gain = [&](double weight) {
    return 1 + weight * std::log(std::max(factor, 1.0)) / 10;
  };
  const bool weighted = settings["mscale"].truthy() && settings["mscale_all_dim"].truthy();
  return settings["attention_factor"].number_or(
      weighted ? gain(settings["mscale"].number()) / gain(settings["mscale_all_dim"].number())
               : gain(1));
}

YarnScaling read_yarn(const Json& settings, double trained_context) {
  const double factor = read_positive(settings["factor"]);
  return {.few_rotations = positive_or(settings["beta_slow"], 1),
          .many_rotations = positive_or(settings["beta_fast"], 32),
          .factor = factor,
          .trained_context = trained_context,
          .rounds_bounds = settings["truncate"].flag_or(true),
          .amplitude = read_yarn_amplitude(settings, factor)};
}

}  // namespace

std::uint64_t rotated_width(const Json& text, std::uint64_t width, std::uint64_t head_width) {
  if (width == 0 || width % 2 != 0 || width > head_width) {
    fail_no_forward_pass(text, "RoPE on no or an odd number of a head's values");
  }
  return width;
}

Json rope_object(const Json& text) {
  return text["rope_scaling"].truthy() ? text["rope_scaling"] : text["rope_parameters"];
}

Json rope_setting(const Json& text, std::string_view key) {
  return rope_object(text)[key].or_else(text[key]);
}

Json rope_type_of(const Json& settings) {
  return settings["rope_type"].is_absent() ? settings["type"] : settings["rope_type"];
}

Rope read_rope(const Json& text, std::uint64_t head_width, const RopeDefaults& defaults) {
  Rope rope{.width = read_rotated_width(text, head_width, defaults.partial_rotary_factor),
            .base = positive_or(rope_setting(text, "rope_theta"), defaults.rope_theta)};
  const double context =
      positive_or(text["max_position_embeddings"], defaults.max_position_embeddings);
  const Json settings = rope_object(text);
  const std::string type = rope_type_of(settings).text_or("default");
  constexpr std::string_view kTrained = "original_max_position_embeddings";
  const double trained_context = positive_or(text[kTrained].or_else(settings[kTrained]), context);
  if (type == "llama3") {
    rope.scaling = Llama3Scaling{.few_rotations = read_positive(settings["low_freq_factor"]),
                                 .many_rotations = read_positive(settings["high_freq_factor"]),
                                 .factor = read_positive(settings["factor"]),
                                 .trained_context = trained_context};
  } else if (type == "yarn") {
    rope.scaling = read_yarn(settings, trained_context);
  } else if (type != "default") {
    fail_no_forward_pass(text, "the RoPE type " + type);
  }
  return rope;
}

}  // namespace checkpoint
