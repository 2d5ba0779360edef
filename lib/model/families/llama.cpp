// Llama, and the families that differ from it only in their attention or feed-forward block.
#include "model/config.h"
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/schema/builder.h"
#include "model/start/needs.h"

namespace checkpoint::llama_like {
namespace {

constexpr std::uint64_t kExpertsPerToken = 8;  // of qwen3_moe, if the config does not say

// Attention::window for each layer.
using Windows = std::vector<std::uint64_t>;

// An absent key means transformers' default, while null means that there is no window.
std::uint64_t read_window(const Json& text) {
  return text["sliding_window"].is_absent() ? 4096 : text["sliding_window"].dimension_or(0);
}

Windows no_windows(const Json& /*text*/, std::uint64_t layers) { return Windows(layers); }

Windows window_in_every_layer(const Json& text, std::uint64_t layers) {
  Windows windows(layers, read_window(text));
  return windows;
}

Windows window_if_enabled(const Json& text, std::uint64_t layers) {
  return text["use_sliding_window"].truthy() ? window_in_every_layer(text, layers)
                                             : Windows(layers);
}

// layer_types says which layers have the window. Without it, all from max_window_layers on do.
Windows window_by_layer_if_enabled(const Json& text, std::uint64_t layers) {
  Windows windows(layers);
  if (!text["use_sliding_window"].truthy()) return windows;
  const std::vector<std::string> types = text["layer_types"].texts();
  for (std::uint64_t layer = 0; layer < layers; ++layer) {
    const bool slides = layer < types.size() ? types[layer] == "sliding_attention"
                                             : layer >= text["max_window_layers"].integer_or(28);
    if (slides) windows[layer] = read_window(text);
  }
  return windows;
}

// Everything in which these families differ.
struct Traits {
  HeadDefaults heads;
  RopeDefaults rope;
  Bias qkv_bias = Bias::kNone;
  bool qk_norm = false;
  Windows (*read_windows)(const Json& text, std::uint64_t layers) = no_windows;
  std::optional<RoutingDefaults> routing;  // present if every layer has experts
};

void refuse_what_the_engine_lacks(const Json& text, const Traits& traits) {
  if (text["mlp_bias"].truthy() ||
      (text["attention_bias"].truthy() && traits.qkv_bias == Bias::kNone)) {
    refuse_model(text,
                 "FreeToken has no place for the biases that attention_bias or mlp_bias asks for");
  }
  if (traits.routing &&
      (text["mlp_only_layers"].truthy() || text["decoder_sparse_step"].integer_or(1) != 1)) {
    refuse_model(text, "FreeToken serves qwen3_moe only with experts in every layer");
  }
}

Architecture read_decoder(const ModelConfig& config, const Traits& traits) {
  const Json& text = config.text;
  refuse_what_the_engine_lacks(text, traits);
  DecoderReader reader(config, NormWeights::kAsUsed);
  const AttentionLayout layout{reader.read_heads(traits.heads), traits.qkv_bias, traits.qk_norm};
  const Rope rope = reader.read_rope(layout.heads, traits.rope);
  Windows windows(reader.layer_count());
  reader.for_inference([&] { windows = traits.read_windows(text, reader.layer_count()); });
  const std::uint64_t experts = traits.routing ? read_expert_count(text) : 0;
  const Routing routing =
      traits.routing ? reader.read_routing(experts, *traits.routing) : Routing();

  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    Attention attention = reader.modules().attention(attention_module(layer), layout);
    attention.rope = rope;
    attention.window = windows[layer];
    FeedForward feed_forward = traits.routing ? FeedForward(reader.mixture(layer, experts, routing))
                                              : FeedForward(reader.dense_mlp(layer));
    layers.push_back(reader.pre_norm_layer(layer, std::move(attention), std::move(feed_forward)));
  }
  return reader.finish(std::move(layers));
}

// By model_type, since that chooses the config class. One that transformers lacks has no defaults.
HeadDefaults head_defaults(std::string_view model_type) {
  if (model_type == "mistral" || model_type == "ministral") return {.key_value = 8};
  if (model_type == "qwen2") return {.key_value = 32};
  if (model_type == "qwen3") return {.key_value = 32, .width = 128};
  if (model_type == "qwen3_moe") return {.key_value = 4};
  return {};
}

Architecture read_llama(const ModelConfig& config) {
  return read_decoder(config, {.rope = {.max_position_embeddings = 2048}});
}

Architecture read_mistral(const ModelConfig& config) {
  return read_decoder(config, {.heads = head_defaults("mistral"),
                               .rope = {.max_position_embeddings = 131'072},
                               .read_windows = window_in_every_layer});
}

Architecture read_qwen2(const ModelConfig& config) {
  return read_decoder(config, {.heads = head_defaults("qwen2"),
                               .rope = {.max_position_embeddings = 32'768},
                               .qkv_bias = Bias::kPresent,
                               .read_windows = window_by_layer_if_enabled});
}

Architecture read_qwen3(const ModelConfig& config) {
  return read_decoder(config, {.heads = head_defaults("qwen3"),
                               .rope = {.max_position_embeddings = 32'768},
                               .qk_norm = true,
                               .read_windows = window_by_layer_if_enabled});
}

Architecture read_qwen3_moe(const ModelConfig& config) {
  return read_decoder(config, {.heads = head_defaults("qwen3_moe"),
                               .rope = {.max_position_embeddings = 32'768},
                               .qk_norm = true,
                               .read_windows = window_if_enabled,
                               .routing = RoutingDefaults{.num_experts_per_tok = kExpertsPerToken,
                                                          .norm_topk_prob = false}});
}

// A text model that was cut out of a multimodal one may have kept this prefix.
void map_names(SchemaBuilder& builder) { builder.also_spelled("", "language_model."); }

void check_attention(const StartNeeds& needs, RopeUse rope) {
  const ModelConfig& config = needs.config;
  const Json& text = config.text;
  const Heads heads = read_heads(text, head_defaults(family_of(config).name));
  if (needs.loader != ConfigLoader::kOwnCode) {
    // Another model_type than the family's own may assume other heads than the tensors have.
    const Heads assumed = read_heads(text, head_defaults(config.model_type));
    if (assumed.key_value != heads.key_value) require_keys(text, {"num_key_value_heads"});
    if (assumed.width != heads.width) require_keys(text, {"head_dim"});
  }
  if (needs.loader == ConfigLoader::kPlainJson) {
    require_keys(text,
                 {"hidden_act", "rms_norm_eps", "max_position_embeddings", "intermediate_size"});
    refuse_nulls(text, {"num_key_value_heads"});
  }
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_scaled_rope(needs, rope);
}

void check_dense_start(StartNeeds& needs) {
  const ModelConfig& config = needs.config;
  check_attention(needs, {.null_base_is_usual = true});
  require_gated_mlp_activation(config.text["hidden_act"]);
  if (config.model_type == "llama") require_heads_divide_hidden(config.text);
  if (config.model_type.find("moe") != std::string::npos)
    config.root["model_type"].reject("without \"moe\", which makes FreeToken look for experts");
}

void check_routed_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const bool has_defaults = needs.loader != ConfigLoader::kPlainJson;
  check_attention(needs, {});
  if (!has_defaults && !text["rope_scaling"]["rope_theta"]) require_keys(text, {"rope_theta"});
  require_silu(text["hidden_act"]);
  read_experts_per_token(text["num_experts_per_tok"], has_defaults ? kExpertsPerToken : 0,
                         read_expert_count(text));
}

Family make_family(std::string_view name, std::string_view model_class,
                   Architecture (*read)(const ModelConfig&)) {
  return {.name = name,
          .architectures = {model_class},
          .map_names = map_names,
          .read_architecture = read,
          .model_types = {"llama", "mistral", "ministral", "qwen2", "qwen3"},
          .takes_plain_json = true,
          .check_start = check_dense_start};
}

}  // namespace

Family llama() { return make_family("llama", "LlamaForCausalLM", read_llama); }
Family mistral() { return make_family("mistral", "MistralForCausalLM", read_mistral); }
Family qwen2() { return make_family("qwen2", "Qwen2ForCausalLM", read_qwen2); }
Family qwen3() { return make_family("qwen3", "Qwen3ForCausalLM", read_qwen3); }

Family qwen3_moe() {
  Family family = make_family("qwen3_moe", "Qwen3MoeForCausalLM", read_qwen3_moe);
  family.model_types = {"qwen3_moe"};
  family.check_start = check_routed_start;
  return family;
}

}  // namespace checkpoint::llama_like
