// MiniMax-M2: experts in every layer. Its query and key norms span all heads instead of one.
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"
#include "model/start/rope_needs.h"

namespace checkpoint::minimax_m2 {
namespace {

constexpr HeadDefaults kDefaultHeads = {.key_value = 8, .width = 128};

void add_routed(SchemaBuilder& builder, const std::string& module) {
  const Json& text = builder.config().text;
  const Json width = text["moe_intermediate_size"].truthy() ? text["moe_intermediate_size"]
                                                            : text["intermediate_size"];
  const Experts experts = with_numbered_names({module + ".experts", read_expert_count(text),
                                               text["hidden_size"].dimension(), width.dimension()});
  add_dequantized_linear(builder, module + ".gate", experts.count, experts.hidden);
  builder.copy(module + ".e_score_correction_bias", {experts.count}).cast_to = DType::kF32;
  add_expert_banks(builder, experts);
}

void add_model(SchemaBuilder& builder) {
  const Json& text = builder.config().text;
  refuse_attention_bias(text);
  const Heads heads = read_heads(text, kDefaultHeads);
  add_embedding(builder);
  for (std::uint64_t number = 0; number < builder.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    add_attention(builder, layer + ".self_attn", {heads});
    if (text["use_qk_norm"].truthy()) {
      builder.copy(layer + ".self_attn.q_norm.weight", {heads.query * heads.width});
      builder.copy(layer + ".self_attn.k_norm.weight", {heads.key_value * heads.width});
    }
    add_routed(builder, layer + ".block_sparse_moe");
  }
  add_final_norm(builder);
  add_output_head(builder);
  drop_speculative_head(builder);
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const Heads heads = read_heads(text, kDefaultHeads);
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  // The engine hands the settings on only if they ask for a scaling.
  const bool is_scaled = rope_type_of(rope_object(text)).text_or("default") != "default";
  require_scaled_rope(needs, {.drops_lists = !is_scaled});
  if (const Json rotated = text["rotary_dim"]) {
    require_rotated_part(rotated, rotated.number(), heads.width);
  } else {
    require_partial_rope(text, heads.width, 1);
  }
  require_silu(text["hidden_act"]);
  read_experts_per_token(text["num_experts_per_tok"], 8, read_expert_count(text));
}

}  // namespace

Family family() {
  return {.name = "minimax_m2",
          .architectures = {"MiniMaxM2ForCausalLM"},
          .describe_tensors = add_model,
          .model_types = {"minimax_m2"},
          .check_start = check_start};
}

}  // namespace checkpoint::minimax_m2
