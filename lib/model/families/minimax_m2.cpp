// MiniMax-M2: experts in every layer, and norms that span all of the attention's heads.
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"

namespace checkpoint::family {
namespace {

void add_routed(SchemaBuilder& builder, const std::string& module) {
  const Json& text = builder.config().text;
  const Json width = text["moe_intermediate_size"].truthy() ? text["moe_intermediate_size"]
                                                            : text["intermediate_size"];
  const Experts experts = with_numbered_names({module + ".experts", read_expert_count(text),
                                               text["hidden_size"].dimension(), width.dimension()});
  add_plain_linear(builder, module + ".gate", experts.count, experts.hidden);
  builder.copy(module + ".e_score_correction_bias", {experts.count}).cast_to = DType::kF32;
  add_expert_banks(builder, experts);
}

void add_model(SchemaBuilder& builder) {
  refuse_attention_bias(builder);
  const Json& text = builder.config().text;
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
  builder.copy("model.norm.weight", {text["hidden_size"].dimension()});
  add_output_head(builder);
  drop_speculative_head(builder);
}

}  // namespace

Family minimax_m2() { return {"minimax_m2", {"MiniMaxM2ForCausalLM"}, add_model}; }

}  // namespace checkpoint::family
