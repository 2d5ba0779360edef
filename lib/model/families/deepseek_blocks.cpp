#include "model/families/deepseek_blocks.h"

#include <fmt/core.h>

#include "model/schema/banks.h"

namespace checkpoint {
namespace {

// DeepSeek's downloads may name an FP8 module's scales "scale", even where the dialect would call
// them "weight_scale_inv".
void allow_short_scale_name(Scheme& scheme) {
  if (scheme.encoding == Encoding::kFp8Block && scheme.scale != "scale")
    scheme.other_scale_name = "scale";
}

}  // namespace

DeepSeekShape read_deepseek_shape(const SchemaBuilder& builder, const Json& settings,
                                  const DeepSeekShape& defaults) {
  const auto either = [&](std::string_view own, std::string_view other) {
    return settings[own].or_else(settings[other]);
  };
  DeepSeekShape shape{
      .vocabulary = settings["vocab_size"].dimension_or(defaults.vocabulary),
      .hidden = either("dim", "hidden_size").dimension_or(defaults.hidden),
      .layers = read_layer_count(either("n_layers", "num_hidden_layers"), defaults.layers),
      .streams = settings["hc_mult"].dimension_or(defaults.streams),
      .experts = settings["n_routed_experts"].dimension_or(defaults.experts),
      .expert_width =
          either("moe_inter_dim", "moe_intermediate_size").dimension_or(defaults.expert_width),
      .heads = either("n_heads", "num_attention_heads").dimension_or(defaults.heads),
      .head_width = settings["head_dim"].dimension_or(defaults.head_width),
      .query_rank = settings["q_lora_rank"].dimension_or(defaults.query_rank),
      .output_groups = settings["o_groups"].dimension_or(defaults.output_groups),
      .output_rank = settings["o_lora_rank"].dimension_or(defaults.output_rank),
      .index_heads = settings["index_n_heads"].dimension_or(defaults.index_heads),
      .index_width = settings["index_head_dim"].dimension_or(defaults.index_width)};
  const Json ratios = settings["compress_ratios"];
  if (!ratios) shape.ratios = defaults.ratios;
  for (const Json& ratio : ratios.elements())
    shape.ratios.push_back(ratio.integer() == 0 ? 0 : ratio.dimension());
  if (shape.ratios.size() < shape.layers)
    ratios.reject(fmt::format("one for each of the {} layers", shape.layers));
  if (builder.product({shape.heads, shape.head_width}) % shape.output_groups != 0) {
    settings["o_groups"].reject("a divisor of the attention's width");
  }
  return shape;
}

void begin_deepseek(SchemaBuilder& builder, const DeepSeekShape& shape) {
  builder.map_prefix("model.", "");
  builder.map_prefix("visual.", "");
  builder.overrides().adjust_scheme = allow_short_scale_name;
  builder.copy("model.embed.weight", {shape.vocabulary, shape.hidden});
  builder.copy("model.norm.weight", {shape.hidden});
  drop_speculative_head(builder);
  builder.drop_suffixed("router bias that the engine does not read",
                        {".gate.bias", ".gate.bias_vl"});
}

void add_deepseek_layer(SchemaBuilder& builder, const std::string& layer,
                        const DeepSeekShape& shape) {
  add_stream_mixers(builder, layer, shape.streams, shape.hidden);
  const std::string attention = layer + ".attn";
  builder.copy(attention + "_norm.weight", {shape.hidden});
  add_linear(builder, attention + ".wq_a", shape.query_rank, shape.hidden);
  builder.copy(attention + ".q_norm.weight", {shape.query_rank});
  add_linear(builder, attention + ".wq_b", shape.heads * shape.head_width, shape.query_rank);
  add_linear(builder, attention + ".wkv", shape.head_width, shape.hidden);
  builder.copy(attention + ".kv_norm.weight", {shape.head_width});
  builder.copy(attention + ".attn_sink", {shape.heads});
  add_linear(builder, attention + ".wo_b", shape.hidden,
             builder.product({shape.output_groups, shape.output_rank}));

  const std::string ffn = layer + ".ffn";
  builder.copy(ffn + "_norm.weight", {shape.hidden});
  builder.copy(ffn + ".gate.weight", {shape.experts, shape.hidden});
  add_linear(builder, ffn + ".shared_experts.w1", shape.expert_width, shape.hidden);
  add_linear(builder, ffn + ".shared_experts.w2", shape.hidden, shape.expert_width);
  add_linear(builder, ffn + ".shared_experts.w3", shape.expert_width, shape.hidden);
  add_expert_banks(builder, with_numbered_names({ffn + ".experts", shape.experts, shape.hidden,
                                                 shape.expert_width}));
}

void add_index_queries(SchemaBuilder& builder, const std::string& indexer,
                       const DeepSeekShape& shape) {
  add_linear(builder, indexer + ".wq_b", builder.product({shape.index_heads, shape.index_width}),
             shape.query_rank);
  builder.copy(indexer + ".weights_proj.weight", {shape.index_heads, shape.hidden});
}

void check_deepseek_start(StartNeeds& needs, const Json& settings, std::string script) {
  // An absent size has a default, but the engine would compute with a null.
  require_positive(settings, {"vocab_size",
                              "dim",
                              "hidden_size",
                              "n_layers",
                              "num_hidden_layers",
                              "hc_mult",
                              "n_routed_experts",
                              "moe_inter_dim",
                              "moe_intermediate_size",
                              "n_heads",
                              "num_attention_heads",
                              "head_dim",
                              "q_lora_rank",
                              "o_groups",
                              "o_lora_rank",
                              "index_n_heads",
                              "index_head_dim",
                              "index_topk",
                              "n_activated_experts",
                              "num_experts_per_tok",
                              "rope_head_dim",
                              "qk_rope_head_dim",
                              "window_size",
                              "sliding_window"});
  needs.files.push_back(
      {{std::move(script), "encoding/encoding_dsv4.py", "encoding/encoding.py",
        "chat_template.jinja"},
       "FreeToken builds chat prompts with it. It starts without, but then fails every chat "
       "request unless the tokenizer has a chat template."});
}

std::vector<std::string> deepseek_tower_prefixes() { return {"vision.", "aligner.", "image_"}; }

void add_deepseek_tower(SchemaBuilder& builder, const DeepSeekTower& tower,
                        std::uint64_t text_hidden) {
  const std::uint64_t hidden = tower.hidden;
  copy_with_bias(builder, "visual.vision.patch_embed.proj",
                 {hidden, builder.product({kColours, tower.patch, tower.patch})});
  for (std::uint64_t i = 0; i < tower.layers; ++i) {
    const std::string block = fmt::format("visual.vision.blocks.{}", i);
    builder.copy(block + ".norm1.weight", {hidden});
    builder.copy(block + ".norm2.weight", {hidden});
    copy_with_bias(builder, block + ".attn.wqkv", {3 * hidden, hidden});
    copy_with_bias(builder, block + ".attn.wo", {hidden, hidden});
    builder.copy(block + ".mlp.w1.weight", {2 * tower.width, hidden});
    builder.copy(block + ".mlp.w2.weight", {hidden, tower.width});
  }
  builder.copy("visual.vision.norm.weight", {hidden});
  copy_with_bias(builder, "visual.aligner.w1",
                 {text_hidden, builder.product({hidden, tower.downsampling, tower.downsampling})});
  copy_with_bias(builder, "visual.aligner.w2", {text_hidden, text_hidden});
  for (const char* marker : {"visual.image_start", "visual.image_end", "visual.image_newline"})
    builder.copy(marker, {text_hidden});
}

}  // namespace checkpoint
