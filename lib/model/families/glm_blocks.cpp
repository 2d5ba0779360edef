#include "model/families/glm_blocks.h"

#include <algorithm>

#include "base/limits.h"
#include "model/schema/banks.h"
#include "model/start/needs.h"

namespace checkpoint {
namespace {

// Unlike in the other families, the engine does not join gate and up.
void add_glm_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t width) {
  const std::uint64_t hidden = builder.config().text["hidden_size"].dimension();
  add_linear(builder, module + ".gate_proj", width, hidden);
  add_linear(builder, module + ".up_proj", width, hidden);
  add_linear(builder, module + ".down_proj", hidden, width);
}

std::uint64_t read_glm_expert_count(const Json& text) {
  const Json count = text["n_routed_experts"].or_else(text["num_experts"]);
  return count.or_else(text["num_local_experts"]).dimension();
}

}  // namespace

LatentShape read_latent_shape(const Json& text, const LatentShape& defaults) {
  const Json rotary = text["qk_rope_head_dim"];
  return {text["q_lora_rank"].dimension_or(defaults.query_rank),
          text["kv_lora_rank"].dimension_or(defaults.key_value_rank),
          text["qk_nope_head_dim"].dimension_or(defaults.plain_width),
          rotary.integer_or(defaults.rotary_width) == 0
              ? 0
              : rotary.dimension_or(defaults.rotary_width),
          text["v_head_dim"].dimension_or(defaults.value_width)};
}

void add_latent_attention(SchemaBuilder& builder, const std::string& module,
                          const LatentShape& shape) {
  const Json& text = builder.config().text;
  const std::uint64_t hidden = text["hidden_size"].dimension();
  const auto all_heads = [&](std::uint64_t width) {
    return builder.product({text["num_attention_heads"].dimension(), width});
  };
  const std::string expansion = builder.source_name(module + ".kv_b_proj");
  if (!builder.scheme_of({expansion}).is_plain()) {
    refuse_quantization(builder.config().quantization,
                        "FreeToken serves " + expansion + " only unquantized");
  }
  add_linear(builder, module + ".q_a_proj", shape.query_rank, hidden);
  builder.copy(module + ".q_a_layernorm.weight", {shape.query_rank});
  add_linear(builder, module + ".q_b_proj", all_heads(shape.plain_width + shape.rotary_width),
             shape.query_rank);
  add_linear(builder, module + ".kv_a_proj_with_mqa", shape.key_value_rank + shape.rotary_width,
             hidden);
  builder.copy(module + ".kv_a_layernorm.weight", {shape.key_value_rank});
  add_linear(builder, module + ".kv_b_proj", all_heads(shape.plain_width + shape.value_width),
             shape.key_value_rank);
  add_linear(builder, module + ".o_proj", hidden, all_heads(shape.value_width));
}

std::uint64_t read_indexer_width(const Json& text) {
  return text["index_head_dim"].dimension_or(128);
}

void add_latent_indexer(SchemaBuilder& builder, const std::string& module,
                        const LatentShape& shape) {
  const Json& text = builder.config().text;
  const std::uint64_t hidden = text["hidden_size"].dimension();
  const std::uint64_t heads = text["index_n_heads"].dimension_or(32);
  const std::uint64_t width = read_indexer_width(text);
  add_linear(builder, module + ".wq_b", builder.product({heads, width}), shape.query_rank);
  add_dequantized_linear(builder, module + ".wk", width, hidden);
  copy_with_bias(builder, module + ".k_norm", {width});
  add_dequantized_linear(builder, module + ".weights_proj", heads, hidden);
}

void add_glm_feed_forward(SchemaBuilder& builder, const std::string& module, bool routed) {
  const Json& text = builder.config().text;
  if (!routed) {
    add_glm_mlp(builder, module, text["intermediate_size"].dimension());
    return;
  }
  const Experts experts{module + ".experts", read_glm_expert_count(text),
                        text["hidden_size"].dimension(), text["moe_intermediate_size"].dimension()};
  add_dequantized_linear(builder, module + ".gate", experts.count, experts.hidden);
  const Input bias{
      builder.source_name(module + ".gate.e_score_correction_bias"), kFloats, {experts.count}};
  builder.copy_from(module + ".e_score_correction_bias", bias).cast_to = DType::kF32;
  add_expert_banks(builder, experts);
  add_glm_mlp(builder, module + ".shared_experts",
              builder.product({experts.width, text["n_shared_experts"].dimension_or(1)}));
}

void check_glm_feed_forward(const Json& text) {
  require_silu(text["hidden_act"]);
  read_experts_per_token(text["num_experts_per_tok"], 8, read_glm_expert_count(text));
}

void drop_speculative_layers(SchemaBuilder& builder) {
  const Json declared = builder.config().text["num_nextn_predict_layers"];
  const std::uint64_t count = std::clamp<std::uint64_t>(declared.integer_or(1), 1, limit::kLayers);
  std::vector<std::string> layers;
  for (std::uint64_t i = 0; i < count; ++i)
    layers.push_back(layer_module(builder.layer_count() + i) + ".");
  builder.drop_modules("speculative layer (MTP), which the engine does not serve", layers);
}

}  // namespace checkpoint
