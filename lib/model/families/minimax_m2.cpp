// MiniMax-M2: experts in every layer. Its query and key norms span all heads instead of one.
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"

namespace checkpoint::minimax_m2 {
namespace {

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
  const Heads heads = read_heads(text, {.key_value = 8, .width = 128});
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

}  // namespace

Family family() {
  return {.name = "minimax_m2",
          .architectures = {"MiniMaxM2ForCausalLM"},
          .describe_tensors = add_model};
}

}  // namespace checkpoint::minimax_m2
