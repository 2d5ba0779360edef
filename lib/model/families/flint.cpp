// Flint: attention with sinks. The first layers may be dense; the others have routed experts and a
// shared one.
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"

namespace checkpoint::flint {
namespace {

std::vector<bool> read_routed_layers(const Json& text, std::uint64_t layers) {
  std::vector<bool> routed;
  const std::uint64_t step = text["decoder_sparse_step"].dimension_or(1);
  for (std::uint64_t i = 1; i <= layers; ++i) routed.push_back(i % step == 0);
  for (const Json& dense : text["mlp_only_layers"].elements()) {
    if (dense.integer() >= layers) dense.reject("the number of a layer");
    routed[dense.integer()] = false;
  }
  return routed;
}

void add_routed(SchemaBuilder& builder, const std::string& module) {
  const Json& text = builder.config().text;
  const Experts experts{module + ".experts", text["num_experts"].dimension(),
                        text["hidden_size"].dimension(), text["moe_intermediate_size"].dimension()};
  add_dequantized_linear(builder, module + ".gate", experts.count, experts.hidden);
  TensorSpec& bias = builder.copy(module + ".gate.expert_bias", {experts.count});
  bias.cast_to = DType::kF32;
  bias.recipes.push_back({Run{{Piece{experts.count}}}});  // a layer that stores none gets zeros
  add_expert_banks(builder, experts);
  add_gated_mlp(builder, module + ".shared_expert",
                text["shared_expert_intermediate_size"].dimension());
}

void add_model(SchemaBuilder& builder) {
  const Json& text = builder.config().text;
  refuse_attention_bias(text);
  const AttentionLayout attention{.heads = read_heads(text, {}), .qk_norm = true};
  const std::uint64_t dense =
      count_leading_dense(builder, read_routed_layers(text, builder.layer_count()));
  add_embedding(builder);
  for (std::uint64_t number = 0; number < builder.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    add_attention(builder, layer + ".self_attn", attention);
    builder.copy(layer + ".self_attn.softmax_offset", {attention.heads.query}).cast_to =
        DType::kF32;
    if (number < dense) {
      add_gated_mlp(builder, layer + ".mlp", text["intermediate_size"].dimension());
    } else {
      add_routed(builder, layer + ".mlp");
    }
  }
  add_final_norm(builder);
  add_output_head(builder);
}

}  // namespace

Family family() {
  return {.name = "flint", .architectures = {"FlintForCausalLM"}, .describe_tensors = add_model};
}

}  // namespace checkpoint::flint
