// Llama, and the families that differ from it only in their attention or feed-forward block.
#include <fmt/format.h>

#include <algorithm>

#include "model/config.h"
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/schema/builder.h"
#include "model/start/needs.h"

namespace checkpoint::llama_like {
namespace {

constexpr std::uint64_t kExpertsPerToken = 8;  // of qwen3_moe, if the config does not say
// max_position_embeddings, likewise.
constexpr double kMistralContext = 131'072;
constexpr double kQwenContext = 32'768;

// Everything in which these families differ.
struct Traits {
  HeadDefaults heads;
  RopeDefaults rope;
  Bias qkv_bias = Bias::kNone;
  bool qk_norm = false;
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
  const std::uint64_t experts = traits.routing ? read_expert_count(text) : 0;
  const Routing routing =
      traits.routing ? reader.read_routing(experts, *traits.routing) : Routing();

  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    Attention attention = reader.modules().attention(attention_module(layer), layout);
    attention.rope = rope;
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
                               .rope = {.max_position_embeddings = kMistralContext}});
}

Architecture read_qwen2(const ModelConfig& config) {
  return read_decoder(config, {.heads = head_defaults("qwen2"),
                               .rope = {.max_position_embeddings = kQwenContext},
                               .qkv_bias = Bias::kPresent});
}

Architecture read_qwen3(const ModelConfig& config) {
  return read_decoder(config, {.heads = head_defaults("qwen3"),
                               .rope = {.max_position_embeddings = kQwenContext},
                               .qk_norm = true});
}

Architecture read_qwen3_moe(const ModelConfig& config) {
  return read_decoder(config, {.heads = head_defaults("qwen3_moe"),
                               .rope = {.max_position_embeddings = kQwenContext},
                               .qk_norm = true,
                               .routing = RoutingDefaults{.num_experts_per_tok = kExpertsPerToken,
                                                          .norm_topk_prob = false}});
}

// A text model that was cut out of a multimodal one may have kept this prefix.
void map_names(SchemaBuilder& builder) { builder.also_spelled("", "language_model."); }

// Whether transformers would give some layer the config's sliding window.
bool asks_for_window(const Json& text, std::string_view family) {
  if (family == "llama" || (family != "mistral" && !text["use_sliding_window"].truthy()))
    return false;
  if (family == "qwen3_moe") return true;
  if (text["layer_types"])
    return std::ranges::count(text["layer_types"].texts(), "sliding_attention") > 0;
  return family == "mistral" ||
         text["max_window_layers"].number_or(28) < text["num_hidden_layers"].number();
}

// The longest sequence that the engine serves unless it is told otherwise.
double served_context(const Json& text, std::string_view family) {
  const double context = positive_or(text["max_position_embeddings"],
                                     family == "mistral" ? kMistralContext : kQwenContext);
  const Json rope = rope_object(text);
  if (rope_type_of(rope).text_or("") != "yarn") return context;
  return std::max(context, rope["factor"].number() *
                               rope["original_max_position_embeddings"].number_or(context));
}

// In these families the engine attends to every earlier token, and so does our inference. That is
// the model which was trained only while a sequence fits the window.
void limit_to_window(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const std::string_view family = family_of(needs.config).name;
  if (!asks_for_window(text, family)) return;
  // An absent key means transformers' default, while null means that there is no window.
  const Json key = text["sliding_window"];
  const std::uint64_t window = key.is_absent() ? 4096 : key.truthy() ? key.dimension() : 0;
  if (window == 0 || static_cast<double>(window) >= served_context(text, family)) return;
  needs.flags.push_back(
      {{"--max-seq-len-override", std::to_string(window)},
       fmt::format("{} is {}{}, but FreeToken has no sliding window in this family, so it computes "
                   "another model for longer sequences",
                   key.path(), window, key ? "" : " by default")});
}

void check_attention(StartNeeds& needs, RopeUse rope) {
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
    // Only transformers' classes read rope_parameters.
    if (text["rope_parameters"]["rope_theta"] && !text["rope_scaling"]["rope_theta"])
      require_keys(text, {"rope_theta"});
  }
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_scaled_rope(needs, rope);
  limit_to_window(needs);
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
