// Gemma 4: sliding and full attention with heads of different sizes, experts beside the dense
// feed-forward block, and either a vision tower or, in the unified models, a patch embedder.
#include <fmt/format.h>

#include <cmath>
#include <map>

#include "base/text.h"
#include "model/config.h"
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint::gemma4 {
namespace {

constexpr std::uint64_t kDefaultFullInterval = 6;

std::vector<bool> read_full_layers(const Json& text, std::uint64_t layers) {
  std::vector<bool> full;
  for (std::uint64_t i = 1; i <= layers; ++i) full.push_back(i % kDefaultFullInterval == 0);
  if (const Json types = text["layer_types"])
    full = read_layer_kinds(types, layers, "full_attention");
  full.back() = true;  // transformers always gives the last layer full attention
  return full;
}

AttentionLayout read_attention(const Json& text, std::uint64_t layer, bool full) {
  AttentionLayout attention{.heads = read_heads(text, {.key_value = 4, .width = 256}),
                            .qk_norm = true,
                            .keys_are_values = full && text["attention_k_eq_v"].truthy()};
  Heads& heads = attention.heads;
  const Json overrides = text["per_layer_config"];
  if (full && overrides.is_absent()) {
    heads.width = text["global_head_dim"].dimension_or(512);
    if (attention.keys_are_values) {
      heads.key_value = text["num_global_key_value_heads"].dimension_or(heads.key_value);
    }
  }
  for (const Json& entry : overrides.members()) {
    if (parse_number(entry.key()) != layer) continue;
    heads.width = entry["head_dim"].dimension_or(heads.width);
    heads.key_value = entry["num_key_value_heads"].dimension_or(heads.key_value);
  }
  return attention;
}

// GELU in its tanh approximation, which is x * sigmoid(sqrt(8 / pi) * (x + 0.044715 * x^3)).
Activation read_gelu(const Json& text) {
  const std::string name = text["hidden_activation"].text_or("gelu_pytorch_tanh");
  if (name != "gelu_pytorch_tanh" && name != "gelu_tanh")
    fail_no_forward_pass(text, "the activation " + name);
  constexpr float kSlope = 1.59576912F;
  return {.slope = kSlope, .cubic = kSlope * 0.044715F};
}

Rope read_layer_rope(const Json& text, std::uint64_t width, bool full) {
  const Json settings = rope_object(text)[full ? "full_attention" : "sliding_attention"];
  Rope rope{.width = rotated_width(text, width, width),
            .base = positive_or(settings["rope_theta"], full ? 1e6 : 1e4)};
  const std::string type =
      settings["rope_type"].text_or(full && !settings ? "proportional" : "default");
  if (type == "default") return rope;
  if (type != "proportional") fail_no_forward_pass(text, "the RoPE type " + type);
  const double share = positive_or(settings["partial_rotary_factor"], settings ? 1 : 0.25);
  rope.scaling = ProportionalScaling{
      static_cast<std::uint64_t>(std::min(share, 1.0) * static_cast<double>(width) / 2),
      positive_or(settings["factor"], 1)};
  return rope;
}

Attention read_mixer(DecoderReader& reader, std::uint64_t layer, bool full) {
  const Json& text = reader.text();
  Attention attention =
      reader.modules().attention(attention_module(layer), read_attention(text, layer, full));
  attention.value_norm = reader.modules().unit_norm();
  attention.score_scale = 1;
  reader.for_inference([&] {
    require_grouped_heads(text, attention.heads);
    attention.rope = read_layer_rope(text, attention.heads.width, full);
    attention.window = full ? 0 : text["sliding_window"].dimension_or(512);
  });
  return attention;
}

ParallelExperts read_experts(DecoderReader& reader, const std::string& module,
                             RmsNorm mlp_input_norm, GatedMlp mlp) {
  const Json& text = reader.text();
  const StandardModules& modules = reader.modules();
  const auto norm = [&](const char* name) { return modules.norm(module + name, modules.hidden); };
  const std::uint64_t count = text["num_experts"].dimension();
  Routing routing{.input_scale = 1 / std::sqrt(static_cast<float>(modules.hidden)),
                  .expert_scales = Parameter{module + ".router.per_expert_scale", {count}}};
  reader.for_inference(
      [&] { routing.experts_per_token = read_experts_per_token(text["top_k_experts"], 0, count); });
  MixtureOfExperts mixture =
      reader.mixture(module, count, text["moe_intermediate_size"].dimension(), routing);
  mixture.router = make_linear(module + ".router.proj", count, modules.hidden);
  return {.mlp_input_norm = std::move(mlp_input_norm),
          .mlp = std::move(mlp),
          .mlp_output_norm = norm(".post_feedforward_layernorm_1"),
          .router_norm = {{module + ".router.scale", {modules.hidden}}, modules.norm_epsilon},
          .experts_input_norm = norm(".pre_feedforward_layernorm_2"),
          .mixture = std::move(mixture),
          .experts_output_norm = norm(".post_feedforward_layernorm_2")};
}

Layer read_layer(DecoderReader& reader, std::uint64_t number, bool full) {
  const StandardModules& modules = reader.modules();
  const auto norm = [&](const std::string& name) { return modules.norm(name, modules.hidden); };
  const std::string layer = layer_module(number);
  const std::string block = layer + ".feed_forward";
  const RmsNorm input_norm = norm(layer + ".pre_feedforward_layernorm");
  const GatedMlp mlp =
      modules.gated_mlp(block + ".shared_mlp", reader.text()["intermediate_size"].dimension());
  const bool routed = reader.text()["num_experts"].truthy();
  return {
      .mixer_connection =
          NormConnection{modules.mixer_norm(layer), norm(layer + ".post_attention_layernorm")},
      .mixer = read_mixer(reader, number, full),
      .feed_forward_connection = NormConnection{routed ? std::nullopt : std::optional(input_norm),
                                                norm(block + ".post_feedforward_layernorm")},
      .feed_forward =
          routed ? FeedForward(read_experts(reader, block, input_norm, mlp)) : FeedForward(mlp),
      .output_scale = Parameter{block + ".layer_scalar", {1}}};
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  if (text["hidden_size_per_layer_input"].truthy() || text["num_kv_shared_layers"].truthy()) {
    refuse_model(
        text,
        "FreeToken serves no gemma4 with per-layer inputs or shared keys, as E2B and E4B have");
  }
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kAsUsed, {.read_activation = read_gelu});
  std::vector<Layer> layers;
  for (const bool full : read_full_layers(text, reader.layer_count()))
    layers.push_back(read_layer(reader, layers.size(), full));
  std::optional<float> soft_cap;
  reader.for_inference([&] {
    if (const Json cap = text["final_logit_softcapping"]; cap.truthy())
      soft_cap = factor_or(cap, 0);
  });
  Architecture architecture = reader.finish(std::move(layers));
  architecture.embedding_scale = std::sqrt(static_cast<float>(architecture.hidden));
  architecture.head.tied = text["tie_word_embeddings"].flag_or(true);
  architecture.head.drops_copy = true;
  architecture.head.soft_cap = soft_cap;
  return architecture;
}

// transformers wraps each of the tower's linear layers in a module that can clip values, so the
// download's names usually have an extra ".linear".
void add_tower_linear(SchemaBuilder& builder, const std::string& module, Shape shape) {
  const std::string source = builder.source_name(module);
  builder.copy_from(module + ".weight", {.name = source + ".linear.weight",
                                         .shape = std::move(shape),
                                         .other_name = source + ".weight"});
}

void add_tower_layer(SchemaBuilder& builder, const Json& vision, const std::string& layer,
                     std::uint64_t hidden) {
  const std::uint64_t head = vision["head_dim"].dimension_or(64);
  const std::uint64_t queries =
      builder.product({vision["num_attention_heads"].dimension_or(12), head});
  const std::uint64_t keys =
      builder.product({vision["num_key_value_heads"].dimension_or(12), head});
  const std::uint64_t width = vision["intermediate_size"].dimension_or(3072);
  add_tower_linear(builder, layer + ".self_attn.q_proj", {queries, hidden});
  add_tower_linear(builder, layer + ".self_attn.k_proj", {keys, hidden});
  add_tower_linear(builder, layer + ".self_attn.v_proj", {keys, hidden});
  add_tower_linear(builder, layer + ".self_attn.o_proj", {hidden, queries});
  builder.copy(layer + ".self_attn.q_norm.weight", {head});
  builder.copy(layer + ".self_attn.k_norm.weight", {head});
  add_tower_linear(builder, layer + ".mlp.gate_proj", {width, hidden});
  add_tower_linear(builder, layer + ".mlp.up_proj", {width, hidden});
  add_tower_linear(builder, layer + ".mlp.down_proj", {hidden, width});
  for (const char* norm : {"input", "post_attention", "pre_feedforward", "post_feedforward"}) {
    builder.copy(fmt::format("{}.{}_layernorm.weight", layer, norm), {hidden});
  }
}

void add_vision_projection(SchemaBuilder& builder, std::uint64_t hidden) {
  builder.copy("embed_vision.embedding_projection.weight",
               {builder.config().text["hidden_size"].dimension(), hidden});
}

void add_vision_tower(SchemaBuilder& builder, const Json& vision) {
  if (vision["use_clipped_linears"].truthy()) {
    builder.refuse("FreeToken's vision tower does not clip values, as use_clipped_linears asks");
  }
  const std::uint64_t hidden = vision["hidden_size"].dimension_or(768);
  const std::uint64_t patch = vision["patch_size"].dimension_or(16);
  builder.copy("vision_tower.patch_embedder.input_proj.weight",
               {hidden, builder.product({kColours, patch, patch})});
  builder.copy("vision_tower.patch_embedder.position_embedding_table",
               {2, vision["position_embedding_size"].dimension_or(10240), hidden});
  for (std::uint64_t i = 0; i < read_layer_count(vision["num_hidden_layers"], 16); ++i) {
    add_tower_layer(builder, vision, fmt::format("vision_tower.encoder.layers.{}", i), hidden);
  }
  if (vision["standardize"].truthy()) {
    builder.copy("vision_tower.std_bias", {hidden});
    builder.copy("vision_tower.std_scale", {hidden});
  }
  add_vision_projection(builder, hidden);
}

void add_patch_embedder(SchemaBuilder& builder, const Json& vision) {
  const std::uint64_t hidden = vision["mm_embed_dim"].dimension_or(3840);
  const std::uint64_t edge = builder.product(
      {vision["patch_size"].dimension_or(16), vision["pooling_kernel_size"].dimension_or(3)});
  const std::uint64_t patch = builder.product({kColours, edge, edge});
  copy_with_bias(builder, "vision_embedder.patch_ln1", {patch});
  copy_with_bias(builder, "vision_embedder.patch_dense", {hidden, patch});
  copy_with_bias(builder, "vision_embedder.patch_ln2", {hidden});
  builder.copy("vision_embedder.pos_embedding",
               {vision["mm_posemb_size"].dimension_or(1120), 2, hidden});
  copy_with_bias(builder, "vision_embedder.pos_norm", {hidden});
  add_vision_projection(builder, hidden);
}

void add_media(SchemaBuilder& builder) {
  std::vector<std::string> sources;
  for (const std::string module : {"vision_tower.", "vision_embedder.", "embed_vision."}) {
    builder.map_prefix(module, sources.emplace_back("model." + module));
  }
  const ModelConfig& config = builder.config();
  const bool unified = config.model_type.starts_with("gemma4_unified");
  add_tower(builder, config.root["vision_config"], is_wrapped(builder), sources,
            unified ? add_patch_embedder : add_vision_tower);
  builder.drop_prefixed("audio encoder, which FreeToken does not serve",
                        {"model.audio_tower.", "model.embed_audio."});
}

void map_names(SchemaBuilder& builder) {
  map_text_model(builder, "model.language_model.");
  builder.map_infix(".feed_forward.shared_mlp", ".mlp");
  builder.map_infix(".feed_forward.", ".");
}

// The engine has one kind of head for the sliding layers, and one for the others. Returns the
// width of the latter.
std::uint64_t check_heads(const Json& text) {
  const std::uint64_t layers = read_layer_count(text["num_hidden_layers"]);
  const std::vector<bool> full = read_full_layers(text, layers);
  const Json overrides = text["per_layer_config"];
  std::map<bool, Heads> kinds;
  for (std::uint64_t layer = 0; layer < layers; ++layer) {
    const Heads heads = read_attention(text, layer, full[layer]).heads;
    const Heads& first = kinds.emplace(full[layer], heads).first->second;
    if (heads.width != first.width || heads.key_value != first.key_value)
      refuse_value(overrides, "the same heads in all layers of one type");
    Json key = text[full[layer] && overrides.is_absent() ? "global_head_dim" : "head_dim"];
    for (const Json& entry : overrides.members()) {
      if (parse_number(entry.key()) == layer) key = entry["head_dim"].or_else(key);
    }
    require_rope_head(key, heads.width);
    require_grouped_heads(text, heads);
  }
  if (kinds.size() == 1) refuse_value(text["layer_types"], "models with some sliding_attention");
  if (overrides.is_absent()) refuse_nulls(text, {"global_head_dim"});
  for (const Json& entry : overrides.members()) {
    if (!entry || parse_number(entry.key()).value_or(layers) >= layers)
      entry.reject("the settings of one of the layers");
    refuse_nulls(entry, {"head_dim", "num_key_value_heads"});
  }
  return kinds.at(true).width;
}

// Each type of layer has RoPE settings of its own.
void check_rope(const Json& text, std::uint64_t full_width) {
  refuse_nulls(text, {"rope_scaling"});  // it would replace rope_parameters, defaults included
  const Json settings = text["rope_scaling"].or_else(text["rope_parameters"]);
  if (!settings) return;
  const Json sliding = settings["sliding_attention"];
  const Json full = settings["full_attention"];
  for (const Json& kind : {sliding, full}) {
    require_keys(kind, {"rope_theta"});
    require_positive(kind, {"rope_theta"});
  }
  require_implemented(sliding["rope_type"], {"default"});
  require_implemented(full["rope_type"], {"default", "proportional"});
  refuse_nulls(full, {"partial_rotary_factor"});
  const Json share = full["partial_rotary_factor"];
  require_rotated_part(share, static_cast<double>(full_width) * share.number_or(1), full_width);
}

void check_media(const ModelConfig& config) {
  const bool unified = config.architecture.starts_with("Gemma4Unified");
  if (config.model_type.starts_with("gemma4_unified") != unified) {
    config.root["model_type"].reject(
        fmt::format("{} for {}", unified ? "gemma4_unified" : "gemma4", config.architecture));
  }
  if (!unified) return;
  const Json vision = config.root["vision_config"];
  if (const Json heads = vision["num_attention_heads"])
    heads.reject("left out, since a patch embedder has no attention");
  const Json edge = vision["model_patch_size"];
  if (!edge.is_absent() && edge.dimension() != vision["patch_size"].dimension_or(16) *
                                                   vision["pooling_kernel_size"].dimension_or(3)) {
    edge.reject("patch_size times pooling_kernel_size");
  }
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  check_rope(text, check_heads(text));
  require_implemented(text["hidden_activation"], {"gelu_pytorch_tanh", "gelu_tanh"});
  require_positive(text, {"sliding_window"});
  if (text["num_experts"].truthy())
    read_experts_per_token(text["top_k_experts"], 0, text["num_experts"].dimension());
  if (need_tower(needs, AbsentTower::kNone)) check_media(needs.config);
}

}  // namespace

Family family() {
  return {
      .name = "gemma4",
      .architectures = {"Gemma4ForConditionalGeneration", "Gemma4UnifiedForConditionalGeneration",
                        "Gemma4ForCausalLM", "Gemma4UnifiedForCausalLM"},
      .map_names = map_names,
      .read_architecture = read_architecture,
      .describe_tensors = add_media,
      .model_types = {"gemma4", "gemma4_unified", "gemma4_text", "gemma4_unified_text"},
      .check_start = check_start};
}

}  // namespace checkpoint::gemma4
