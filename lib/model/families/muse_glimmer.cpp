// Muse Glimmer: a dense decoder with a vision tower. Its attention has an output gate, which is a
// separate projection.
#include <fmt/format.h>

#include <map>

#include "model/config.h"
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint::muse_glimmer {
namespace {

constexpr HeadDefaults kDefaultHeads = {.key_value = 2, .width = 128};

void add_vision(SchemaBuilder& builder, const Json& vision) {
  const std::uint64_t hidden = vision["hidden_size"].dimension_or(1536);
  const std::uint64_t width = vision["intermediate_size"].dimension_or(8960);
  const std::uint64_t patch = vision["patch_size"].dimension_or(14);
  const std::uint64_t merge = vision["merge_size"].dimension_or(2);
  const std::uint64_t side = vision["pos_emb_height"].dimension_or(32);
  const std::uint64_t projector = builder.config().root["projector_hidden_size"].dimension_or(4096);
  if (vision["pos_emb_width"].dimension_or(32) != side) {
    builder.refuse("FreeToken needs pos_emb_width to equal pos_emb_height");
  }
  builder.copy("vision_tower.patch_embedder.patch_embedding.weight",
               {hidden, builder.product(
                            {vision["patch_temporal"].dimension_or(2), kColours, patch, patch})});
  builder.copy("vision_tower.patch_embedder.position_embedding_table.weight",
               {side * side, hidden});
  copy_with_bias(builder, "vision_tower.ln_pre", {hidden});
  for (std::uint64_t i = 0; i < read_layer_count(vision["num_hidden_layers"], 50); ++i) {
    const std::string layer = fmt::format("vision_tower.layers.{}", i);
    copy_with_bias(builder, layer + ".norm1", {hidden});
    copy_with_bias(builder, layer + ".norm2", {hidden});
    add_tower_qkv(builder, layer + ".attn", hidden);
    copy_with_bias(builder, layer + ".attn.proj", {hidden, hidden});
    copy_with_bias(builder, layer + ".mlp.fc1", {width, hidden});
    copy_with_bias(builder, layer + ".mlp.fc2", {hidden, width});
  }
  copy_with_bias(builder, "vision_tower.ln_post", {hidden});
  builder.copy("vision_tower.adapter.fc1.weight",
               {projector, builder.product({hidden, merge, merge})});
  builder.copy("vision_tower.adapter.fc2.weight", {projector, projector});
  builder.copy("vision_tower.projection.weight",
               {builder.config().text["hidden_size"].dimension(), projector});
}

void map_names(SchemaBuilder& builder) {
  map_text_model(builder, "model.language_model.");
  builder.map_prefix("vision_tower.adapter.", "model.vision_adapter.");
  builder.map_prefix("vision_tower.projection.", "model.vision_projection.");
  builder.map_prefix("vision_tower.", "model.vision_tower.");
}

// Without the lists that say otherwise, such a layer has full attention and no RoPE.
bool is_fourth_from_last(std::uint64_t layer, std::uint64_t layers) {
  return (layers - 1 - layer) % 4 == 0;
}

void read_sight(const Json& text, std::uint64_t layer, std::uint64_t layers, Attention& attention) {
  const bool is_fourth = is_fourth_from_last(layer, layers);
  const Json types = text["layer_types"];
  const bool full = types ? read_layer_kinds(types, layers, "full_attention")[layer] : is_fourth;
  attention.window = full ? 0 : text["sliding_window"].dimension_or(2048);
  attention.rope = read_rope(text, attention.heads.width, {.max_position_embeddings = 131'072});
  if (const Json bases = text["layer_rope_theta"]; bases.truthy()) {
    if (bases.elements().size() < layers) require_one_per_layer(bases, layers);
    attention.rope.base = positive_or(bases.elements()[layer], 0);
  } else if (bases ? full : is_fourth) {
    attention.rope.base = 0;
  }
  if (attention.rope.base == 0) attention.rope = {};
}

Layer read_layer(DecoderReader& reader, std::uint64_t number) {
  const Json& text = reader.text();
  const StandardModules& modules = reader.modules();
  const std::string layer = layer_module(number);
  const Heads heads = reader.read_heads(kDefaultHeads);
  Attention attention = modules.attention(attention_module(number), {heads});
  attention.gate = make_linear(attention_module(number) + ".gate_proj", heads.query * heads.width,
                               modules.hidden);
  attention.key_norm = modules.unit_norm();
  StandardModules after = modules;  // the norms after the blocks have an epsilon of their own
  reader.for_inference([&] {
    attention.query_norm = modules.unit_norm(factor_or(text["qk_scale_factor"], 3.87));
    after.norm_epsilon = read_epsilon(text["post_norm_eps"], 1e-8);
    read_sight(text, number, reader.layer_count(), attention);
  });
  return {.mixer_connection =
              NormConnection{modules.mixer_norm(layer),
                             after.norm(layer + ".post_attention_layernorm", modules.hidden)},
          .mixer = attention,
          .feed_forward_connection =
              NormConnection{modules.norm(layer + ".pre_feedforward_layernorm", modules.hidden),
                             after.norm(layer + ".post_feedforward_layernorm", modules.hidden)},
          .feed_forward = reader.dense_mlp(number)};
}

Activation read_activation(const Json& text) {
  require_silu_forward(text["hidden_activation"]);
  return {};
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kMinusOne, {1e-5, read_activation});
  std::vector<Layer> layers;
  while (layers.size() < reader.layer_count()) layers.push_back(read_layer(reader, layers.size()));
  float scale = 1;
  float soft_cap = 0;
  reader.for_inference([&] {
    scale = factor_or(text["output_multiplier"], 0.19611613513818404);
    soft_cap = factor_or(text["final_logit_softcapping"], 20);
  });
  Architecture architecture = reader.finish(std::move(layers));
  architecture.embedding_norm = reader.modules().unit_norm();
  // Unlike the layers' norms, its weights are not stored minus one.
  RmsNorm final_norm = reader.modules().final_norm();
  final_norm.weight_offset = 0;
  architecture.head_connection = NormConnection{final_norm};
  architecture.head.scale = scale;
  architecture.head.soft_cap = soft_cap;
  return architecture;
}

void describe_tensors(SchemaBuilder& builder) {
  add_tower(builder, builder.config().root["vision_config"], /*required=*/true, {"model.vision_"},
            add_vision);
}

// The engine has one RoPE base for the sliding layers and one for the others, where 0 means no
// RoPE.
void check_layers(const Json& text) {
  const std::uint64_t layers = read_layer_count(text["num_hidden_layers"]);
  const Json types = text["layer_types"];
  const Json bases = text["layer_rope_theta"];
  require_layer_kinds(types, layers, {"sliding_attention", "full_attention"});
  if (bases && !bases.truthy()) return;
  const std::vector<std::string> listed_types = types.texts();
  const std::vector<Json> listed_bases = bases.elements();
  if (bases && listed_bases.size() < layers) require_one_per_layer(bases, layers);
  std::map<bool, double> base_of_kind;
  for (std::uint64_t layer = 0; layer < layers; ++layer) {
    const bool is_fourth = is_fourth_from_last(layer, layers);
    const bool full = types ? listed_types[layer] == "full_attention" : is_fourth;
    const double usual_base = is_fourth ? 0 : 1;
    const double base = bases ? listed_bases[layer].number() : usual_base;
    if (base_of_kind.emplace(full, base).first->second != base)
      refuse_value(bases, "one RoPE base for all layers of a type");
  }
  if (base_of_kind.size() == 1) refuse_value(types, "models with layers of both types");
}

void check_tower(const Json& root) {
  const Json vision = root["vision_config"];
  const std::uint64_t hidden = vision["hidden_size"].dimension_or(1536);
  const std::uint64_t merge = vision["merge_size"].dimension_or(2);
  require_implemented(vision["hidden_act"], {"gelu"});
  require_implemented(root["projector_hidden_act"], {"gelu"});
  require_tower_heads(vision["num_attention_heads"], 16, hidden);
  require_layer_kinds(vision["layer_types"], read_layer_count(vision["num_hidden_layers"], 50),
                      {"window_attention", "full_attention"});
  if (root["out_hidden_size"].dimension_or(6144) != hidden * merge * merge)
    root["out_hidden_size"].reject(
        fmt::format("the tower's merged width, {}", hidden * merge * merge));
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const Heads heads = read_heads(text, kDefaultHeads);
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_heads_divide_hidden(text);
  require_plain_rope(needs);
  require_silu(text["hidden_activation"]);
  require_positive(text, {"sliding_window"});
  check_layers(text);
  if (need_tower(needs, AbsentTower::kImplied)) check_tower(needs.config.root);
}

}  // namespace

Family family() {
  return {.name = "muse_glimmer",
          .architectures = {"MuseGlimmerForConditionalGeneration"},
          .map_names = map_names,
          .read_architecture = read_architecture,
          .describe_tensors = describe_tensors,
          .model_types = {"muse_glimmer"},
          .check_start = check_start};
}

}  // namespace checkpoint::muse_glimmer
