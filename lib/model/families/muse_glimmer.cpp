// Muse Glimmer: a dense decoder with a vision tower. Its attention has an output gate, which is a
// separate projection.
#include <fmt/core.h>

#include <map>

#include "model/families/registry.h"
#include "model/schema/blocks.h"
#include "model/start/rope_needs.h"
#include "model/unsupported.h"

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

void add_model(SchemaBuilder& builder) {
  const Json& text = builder.config().text;
  refuse_attention_bias(text);
  const std::uint64_t hidden = text["hidden_size"].dimension();
  const Heads heads = read_heads(text, kDefaultHeads);
  map_text_model(builder, "model.language_model.");
  builder.map_prefix("vision_tower.adapter.", "model.vision_adapter.");
  builder.map_prefix("vision_tower.projection.", "model.vision_projection.");
  builder.map_prefix("vision_tower.", "model.vision_tower.");
  add_embedding(builder);
  for (std::uint64_t number = 0; number < builder.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    add_attention(builder, layer + ".self_attn", {heads});
    add_linear(builder, layer + ".self_attn.gate_proj", heads.query * heads.width, hidden);
    builder.copy(layer + ".pre_feedforward_layernorm.weight", {hidden});
    add_gated_mlp(builder, layer + ".mlp", text["intermediate_size"].dimension());
    builder.copy(layer + ".post_feedforward_layernorm.weight", {hidden});
  }
  add_final_norm(builder);
  add_output_head(builder);
  add_tower(builder, builder.config().root["vision_config"], /*required=*/true, {"model.vision_"},
            add_vision);
}

// The engine has one RoPE base for the sliding layers and one for the others, where 0 means no
// RoPE. Without the two lists, every fourth layer from the last is a full one with a base of 0.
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
    const bool is_fourth = (layers - 1 - layer) % 4 == 0;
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
  require_plain_rope(text);
  require_silu(text["hidden_activation"]);
  require_positive(text, {"sliding_window"});
  check_layers(text);
  if (need_tower(needs, AbsentTower::kImplied)) check_tower(needs.config.root);
}

}  // namespace

Family family() {
  return {.name = "muse_glimmer",
          .architectures = {"MuseGlimmerForConditionalGeneration"},
          .describe_tensors = add_model,
          .model_types = {"muse_glimmer"},
          .check_start = check_start};
}

}  // namespace checkpoint::muse_glimmer
