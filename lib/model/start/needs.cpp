#include "model/start/needs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/findings.h"
#include "base/text.h"
#include "model/config.h"

namespace checkpoint {
namespace {

void require_rope_base(const Json& text, const Json& settings, bool null_is_usual) {
  const Json& section = settings["rope_theta"].is_absent() ? text : settings;
  if (section["rope_theta"] || !null_is_usual) require_positive(section, {"rope_theta"});
}

// Model cards tell people to add rope_scaling. In transformers it replaces all of rope_parameters,
// where a newer save keeps the base, and what it lacks comes from beside it or from a default.
void refuse_hidden_rope(const StartNeeds& needs, const RopeUse& use) {
  const Json& text = needs.config.text;
  const Json scaling = text["rope_scaling"];
  const Json hidden = text["rope_parameters"];
  if (needs.loader != ConfigLoader::kTransformers || !scaling.truthy() || !hidden.is_object())
    return;
  std::vector<std::string> lost;
  std::vector<std::string> details = {"FreeToken would start, and compute another model."};
  const auto compare = [&](const char* key, double usual) {
    const double taken = text[key].number_or(usual);
    if (scaling[key] || hidden[key].number_or(taken) == taken) return;
    lost.emplace_back(key);
    details.push_back(
        fmt::format("It would take {} as {}, not {}.", key, taken, hidden[key].shown()));
  };
  compare("rope_theta", use.usual_base);
  if (use.usual_share) compare("partial_rotary_factor", *use.usual_share);
  for (const char* key : {"mrope_section", "mrope_interleaved", "mrope_interleaved_glm"}) {
    if (needs.config.root["vision_config"] && hidden[key].truthy() && scaling[key].is_absent())
      lost.emplace_back(key);
  }
  if (lost.empty()) return;
  fail(code::kJsonValue,
       {.message = fmt::format("{}: {} hides all of {}, and lacks its {}", text.file(),
                               scaling.path(), hidden.path(), joined(lost)),
        .details = std::move(details),
        .files = {text.file()},
        .fix = fmt::format("copy {} from {} into {} in {}", joined(lost), hidden.path(),
                           scaling.path(), text.file())});
}

}  // namespace

void require_keys(const Json& section, Names keys) {
  for (const std::string_view key : keys) {
    if (!section[key]) section[key].reject("given, since FreeToken has no default for it");
  }
}

void require_positive(const Json& section, Names keys) {
  for (const std::string_view key : keys) {
    if (!section[key].is_absent()) read_positive(section[key]);
  }
}

void refuse_nulls(const Json& section, Names keys) {
  for (const std::string_view key : keys) {
    if (!section[key].is_absent() && !section[key]) section[key].reject("given, or left out");
  }
}

void require_implemented(const Json& value, Names implemented) {
  if (value.is_absent() || std::ranges::count(implemented, value.text()) > 0) return;
  refuse_value(value, joined({implemented.begin(), implemented.end()}));
}

void require_layer_kinds(const Json& list, std::uint64_t layers, Names kinds) {
  if (!list) return;
  require_one_per_layer(list, layers);
  for (const Json& entry : list.elements()) {
    if (std::ranges::count(kinds, entry.text()) == 0)
      entry.reject("one of " + joined({kinds.begin(), kinds.end()}));
  }
}

void require_gated_mlp_activation(const Json& activation) {
  require_implemented(activation, {"silu", "gelu", "gelu_tanh"});
}

void require_silu(const Json& activation) { require_implemented(activation, {"silu", "swish"}); }

void require_heads_divide_hidden(const Json& text) {
  const std::uint64_t hidden = text["hidden_size"].dimension();
  if (hidden % text["num_attention_heads"].dimension() != 0)
    text["num_attention_heads"].reject(fmt::format("a divisor of hidden_size, {}", hidden));
}

void require_tower_heads(const Json& heads, std::uint64_t fallback, std::uint64_t hidden) {
  if (hidden % heads.dimension_or(fallback) != 0)
    heads.reject(fmt::format("a divisor of the vision tower's width, {}", hidden));
}

bool need_tower(StartNeeds& needs, AbsentTower absent) {
  const ModelConfig& config = needs.config;
  if (!config.is_wrapped()) return false;
  if (!config.root["vision_config"]) {
    needs.implies_tower = absent == AbsentTower::kImplied &&
                          needs.loader == ConfigLoader::kTransformers &&
                          class_declares(config.model_type, "vision_config");
    return false;
  }
  needs.files.push_back({{"preprocessor_config.json", "processor_config.json"},
                         "FreeToken starts and serves text, but fails every request with an image. "
                         "With --text-model-only it does not load the vision tower.",
                         /*is_for_images=*/true});
  return true;
}

void require_rope_head(const Json& key, std::uint64_t width) {
  if (width == 64 || width == 128 || width == 256 || width == 512) return;
  if (key) refuse_value(key, "heads of 64, 128, 256 or 512");
  refuse_model(key, fmt::format("without {} a head is {} wide, but FreeToken takes only heads of "
                                "64, 128, 256 or 512",
                                key.path(), width));
}

void require_rotated_part(const Json& key, double rotated, std::uint64_t width) {
  const double whole = std::floor(rotated);
  if (whole > 0 && whole <= static_cast<double>(width) && std::fmod(whole, 2) == 0) return;
  refuse_value(
      key, fmt::format("RoPE on an even number of a head's {} values, not on {}", width, whole));
}

std::uint64_t require_partial_rope(const Json& text, std::uint64_t width, double default_share) {
  const Json share = rope_setting(text, "partial_rotary_factor");
  const double rotated = static_cast<double>(width) * share.number_or(default_share);
  require_rotated_part(share, rotated, width);
  return static_cast<std::uint64_t>(rotated);
}

void require_scaling_keys(const Json& settings, std::string_view type) {
  if (type == "llama3") {
    require_keys(settings, {"factor", "low_freq_factor", "high_freq_factor"});
    require_positive(settings, {"low_freq_factor", "high_freq_factor"});
  } else if (type == "yarn") {
    require_keys(settings, {"factor"});
    require_positive(settings, {"beta_fast", "beta_slow"});
    for (const char* key : {"attention_factor", "mscale", "mscale_all_dim"}) {
      if (settings[key].number_or(0) < 0) settings[key].reject("at least 0");
    }
  } else {
    return;
  }
  require_positive(settings, {"factor", "original_max_position_embeddings"});
}

void require_scaled_rope(const StartNeeds& needs, RopeUse use) {
  const Json& text = needs.config.text;
  // Only transformers' classes know the newer key, and fill in the two that older configs lack.
  const bool is_plain_json = needs.loader == ConfigLoader::kPlainJson;
  const Json settings = is_plain_json ? text["rope_scaling"] : rope_object(text);
  if (is_plain_json && settings.truthy()) require_keys(settings, {"rope_type"});
  const Json type = rope_type_of(settings);
  if (type || !use.drops_lists)
    require_implemented(type, {"default", "llama3", "yarn", "proportional"});
  const std::string name = type.text_or("default");
  if (is_plain_json && (name == "llama3" || name == "yarn"))
    require_keys(settings, {"original_max_position_embeddings"});
  require_scaling_keys(settings, name);
  require_rope_base(text, settings, use.null_base_is_usual);
  for (const Json& setting : use.drops_lists ? std::vector<Json>() : settings.members()) {
    if (setting.is_array() || setting.is_object())
      refuse_value(setting, "single values among this family's RoPE settings");
  }
  refuse_hidden_rope(needs, use);
}

void require_plain_rope(const StartNeeds& needs, RopeUse use) {
  const Json& text = needs.config.text;
  const Json settings = rope_object(text);
  if (const Json type = rope_type_of(settings)) require_implemented(type, {"default"});
  require_rope_base(text, settings, /*null_is_usual=*/false);
  refuse_hidden_rope(needs, use);
}

void require_rope_sections(const Json& text, std::uint64_t rotated, std::uint64_t width) {
  const Json settings = rope_object(text);
  const Json sections = settings["mrope_section"];
  if (sections.is_absent()) return;
  std::vector<std::uint64_t> shares;
  for (const Json& share : sections.elements()) shares.push_back(share.integer());
  const std::uint64_t pairs = rotated / 2;
  if (shares.size() != 3 || shares[0] + shares[1] + shares[2] != pairs)
    sections.reject(fmt::format("three numbers that add up to a head's {} rotated pairs", pairs));
  // Interleaved, height gets every third pair from the second on, and width from the third on.
  if (settings["mrope_interleaved"].truthy() && !settings["mrope_interleaved_glm"].truthy() &&
      (3 * shares[1] > pairs + 1 || 3 * shares[2] > pairs)) {
    refuse_value(sections, "interleaved sections that give height and width a third each at most");
  }
  if (rope_type_of(settings).text_or("") == "proportional" && rotated != width)
    refuse_value(rope_type_of(settings), "default, llama3, yarn beside mrope_section");
}

}  // namespace checkpoint
