// Qwen3.5 and 3.6, dense or with experts, with or without the vision tower.
#include "model/families/qwen_hybrid.h"
#include "model/families/qwen_vision.h"
#include "model/families/registry.h"
#include "model/schema/blocks.h"

namespace checkpoint::family {
namespace {

void add_model(SchemaBuilder& builder) {
  refuse_attention_bias(builder);
  const Json& text = builder.config().text;
  const bool routed = text["num_experts"].truthy();
  const Attention attention{
      .heads = read_heads(text, {.key_value = routed ? 2U : 4U, .width = 256}),
      .qk_norm = true,
      .gated = true};
  const std::vector<bool> linear = read_linear_layers(text, builder.layer_count());
  map_qwen_wrapper(builder);
  add_embedding(builder);
  for (std::uint64_t number = 0; number < linear.size(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    if (linear[number]) {
      add_delta_net(builder, layer + ".linear_attn");
    } else {
      add_attention(builder, layer + ".self_attn", attention);
    }
    if (routed) {
      add_experts_with_shared(builder, layer + ".mlp");
    } else {
      add_gated_mlp(builder, layer + ".mlp", text["intermediate_size"].dimension());
    }
  }
  builder.copy("model.norm.weight", {text["hidden_size"].dimension()});
  add_output_head(builder);
  add_qwen_vision(builder);
  drop_speculative_head(builder);
}

}  // namespace

Family qwen3_5() {
  return {"qwen3_5",
          {"Qwen3_5ForConditionalGeneration", "Qwen3_5MoeForConditionalGeneration",
           "Qwen3_5ForCausalLM", "Qwen3_5MoeForCausalLM"},
          add_model};
}

}  // namespace checkpoint::family
