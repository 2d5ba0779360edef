#include "model/start/needs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/unsupported.h"

namespace checkpoint {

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

}  // namespace checkpoint
