#include "model/common_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "model/config.h"

namespace checkpoint {

std::uint64_t read_layer_count(const Json& value, std::uint64_t fallback) {
  if (!value && fallback != 0) return fallback;
  limit::enforce(value.dimension(), limit::kLayers, value.path(), value.file());
  return value.dimension();
}

double read_positive(const Json& value) {
  if (!std::isfinite(value.number()) || value.number() <= 0) value.reject("a positive number");
  return value.number();
}

double positive_or(const Json& value, double fallback) {
  return value.truthy() ? read_positive(value) : fallback;
}

float factor_or(const Json& value, double fallback) {
  return static_cast<float>(positive_or(value, fallback));
}

float read_epsilon(const Json& value, double fallback) {
  const double epsilon = value.number_or(fallback);
  if (std::isnan(epsilon) || epsilon < 0 || epsilon > 1) value.reject("from 0 to 1");
  return static_cast<float>(epsilon);
}

float read_activation_limit(const Json& value, double fallback) {
  return factor_or(value, value.is_absent() ? fallback : INFINITY);
}

std::uint64_t axis_length(const Json& config, std::initializer_list<std::uint64_t> factors) {
  std::uint64_t length = 1;
  for (const std::uint64_t factor : factors) {
    length *= factor;
    limit::enforce(length, limit::kDimension, "the length of a tensor's axis", config.file());
  }
  return length;
}

std::uint64_t count_leading_dense(const Json& config, const std::vector<bool>& routed) {
  const auto first = std::find(routed.begin(), routed.end(), true);
  if (first == routed.end() || std::find(first, routed.end(), false) != routed.end()) {
    refuse_model(config,
                 "FreeToken needs the dense layers to come first, and experts in all the others");
  }
  return static_cast<std::uint64_t>(first - routed.begin());
}

void require_one_per_layer(const Json& list, std::uint64_t layers) {
  if (list.elements().size() != layers)
    list.reject(fmt::format("one for each of the {} layers", layers));
}

std::vector<bool> read_layer_kinds(const Json& list, std::uint64_t layers, std::string_view kind) {
  std::vector<bool> matches;
  for (const Json& entry : list.elements()) matches.push_back(entry.text() == kind);
  require_one_per_layer(list, layers);
  return matches;
}

Heads read_heads(const Json& text, HeadDefaults defaults) {
  // An explicit null asks for the derived value, even where the config class has a default.
  const auto read = [&](std::string_view key, std::uint64_t preset, std::uint64_t derived) {
    return text[key].dimension_or(text[key].is_absent() && preset != 0 ? preset : derived);
  };
  const std::uint64_t query = text["num_attention_heads"].dimension();
  const Heads heads{query, read("num_key_value_heads", defaults.key_value, query),
                    read("head_dim", defaults.width, text["hidden_size"].dimension() / query)};
  if (heads.width == 0) text["num_attention_heads"].reject("at most hidden_size");
  limit::enforce(query * heads.width, limit::kDimension, "the attention's width", text.file());
  return heads;
}

void require_grouped_heads(const Json& text, const Heads& heads) {
  if (heads.query % heads.key_value != 0)
    text["num_key_value_heads"].reject("a divisor of num_attention_heads");
}

std::uint64_t read_expert_count(const Json& text) {
  return text["num_local_experts"].or_else(text["num_experts"]).dimension();
}

std::uint64_t read_experts_per_token(const Json& value, std::uint64_t fallback,
                                     std::uint64_t experts) {
  const std::uint64_t chosen = fallback == 0 ? value.dimension() : value.dimension_or(fallback);
  if (chosen > experts) value.reject(fmt::format("at most the number of experts, {}", experts));
  return chosen;
}

bool read_tied_head(const Json& text) { return text["tie_word_embeddings"].flag_or(false); }

void refuse_attention_bias(const Json& text) {
  if (text["attention_bias"].truthy()) {
    refuse_model(text, "FreeToken has no place for the biases that attention_bias asks for");
  }
}

}  // namespace checkpoint
