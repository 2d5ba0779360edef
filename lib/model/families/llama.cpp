// Llama, and the families that differ from it only in their attention or feed-forward block.
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"

namespace checkpoint::family {
namespace {

using FeedForward = void (*)(SchemaBuilder&, const std::string& module);

void add_dense(SchemaBuilder& builder, const std::string& module) {
  add_gated_mlp(builder, module, builder.config().text["intermediate_size"].dimension());
}

void add_routed(SchemaBuilder& builder, const std::string& module) {
  const Json& text = builder.config().text;
  if (text["mlp_only_layers"].truthy() || text["decoder_sparse_step"].integer_or(1) != 1) {
    builder.refuse("FreeToken serves qwen3_moe only with experts in every layer");
  }
  const Experts experts{module + ".experts", read_expert_count(text),
                        text["hidden_size"].dimension(), text["moe_intermediate_size"].dimension()};
  add_plain_linear(builder, module + ".gate", experts.count, experts.hidden);
  add_expert_banks(builder, experts);
}

void add_decoder(SchemaBuilder& builder, HeadDefaults defaults, Attention attention,
                 FeedForward add_feed_forward = add_dense) {
  const Json& text = builder.config().text;
  if (text["mlp_bias"].truthy() ||
      (text["attention_bias"].truthy() && attention.qkv_bias == Bias::kNone)) {
    builder.refuse(
        "FreeToken has no place for the biases that attention_bias or mlp_bias asks for");
  }
  attention.heads = read_heads(text, defaults);
  builder.also_spelled("", "language_model.");
  add_embedding(builder);
  for (std::uint64_t number = 0; number < builder.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    add_attention(builder, layer + ".self_attn", attention);
    add_feed_forward(builder, layer + ".mlp");
  }
  builder.copy("model.norm.weight", {text["hidden_size"].dimension()});
  add_output_head(builder);
}

}  // namespace

Family llama() {
  return {
      "llama", {"LlamaForCausalLM"}, [](SchemaBuilder& builder) { add_decoder(builder, {}, {}); }};
}

Family mistral() {
  return {"mistral", {"MistralForCausalLM"}, [](SchemaBuilder& builder) {
            add_decoder(builder, {.key_value = 8}, {});
          }};
}

Family qwen2() {
  return {"qwen2", {"Qwen2ForCausalLM"}, [](SchemaBuilder& builder) {
            add_decoder(builder, {.key_value = 32}, {.qkv_bias = Bias::kPresent});
          }};
}

Family qwen3() {
  return {"qwen3", {"Qwen3ForCausalLM"}, [](SchemaBuilder& builder) {
            add_decoder(builder, {.key_value = 32, .width = 128}, {.qk_norm = true});
          }};
}

Family qwen3_moe() {
  return {"qwen3_moe", {"Qwen3MoeForCausalLM"}, [](SchemaBuilder& builder) {
            add_decoder(builder, {.key_value = 4}, {.qk_norm = true}, add_routed);
          }};
}

}  // namespace checkpoint::family
