// Muse Glimmer: a dense decoder with a vision tower. Its attention has an output gate, which is a
// separate projection.
#include <fmt/core.h>

#include "model/families/registry.h"
#include "model/schema/blocks.h"

namespace checkpoint::muse_glimmer {
namespace {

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
  const Heads heads = read_heads(text, {.key_value = 2, .width = 128});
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

}  // namespace

Family family() {
  return {.name = "muse_glimmer",
          .architectures = {"MuseGlimmerForConditionalGeneration"},
          .describe_tensors = add_model};
}

}  // namespace checkpoint::muse_glimmer
