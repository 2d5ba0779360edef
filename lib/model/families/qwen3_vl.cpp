// Qwen3-VL: the decoder of Qwen3 or Qwen3-MoE, with the Qwen vision tower.
#include "model/families/qwen_vision.h"
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"

namespace checkpoint::qwen3_vl {
namespace {

constexpr std::string_view kRoutedClass = "Qwen3VLMoeForConditionalGeneration";
constexpr std::uint64_t kDefaultTaps = 3;

// The engine wants [expert, out, in], which newer versions of transformers save. The original
// releases store [expert, in, out], and must be transposed. The shape tells which a download has.
void add_stacked_banks(SchemaBuilder& builder, const Experts& experts) {
  const std::string source = builder.source_name(experts.module);
  const Scheme scheme = builder.scheme_of({source + ".gate_up_proj", source + ".down_proj"});
  if (!scheme.is_plain()) {
    refuse_quantization(builder.config().quantization,
                        "FreeToken reads the experts of qwen3_vl only unquantized, not as " +
                            std::string(describe(scheme.encoding)));
  }
  const std::uint64_t layer = builder.add_bank_layer("bf16", experts.count);
  std::vector<std::pair<std::string, Shape>> banks = {
      {"gate_up", {experts.count, 2 * experts.width, experts.hidden}},
      {"down", {experts.count, experts.hidden, experts.width}}};
  // If gate_up is square, its shape does not tell. Then down is added first, and the recipe that
  // fits it decides for gate_up too.
  if (2 * experts.width == experts.hidden) std::swap(banks[0], banks[1]);
  for (const auto& [name, shape] : banks) {
    const std::string stack = source + "." + name + "_proj";
    builder.add({bank_entry_name(name, layer),
                 {DType::kBF16},
                 shape,
                 {{Run{{transposed({stack, kFloats, {shape[0], shape[2], shape[1]}})}}},
                  {Run{{copy_of({stack, kFloats, shape})}}}},
                 TensorKind::kBank});
  }
}

void add_routed(SchemaBuilder& builder, const std::string& module) {
  const Json& text = builder.config().text;
  if (text["mlp_only_layers"].truthy() || text["decoder_sparse_step"].integer_or(1) != 1) {
    builder.refuse("FreeToken serves qwen3_vl only with experts in every layer, or in none");
  }
  const Experts experts{module + ".experts", read_expert_count(text),
                        text["hidden_size"].dimension(), text["moe_intermediate_size"].dimension()};
  add_dequantized_linear(builder, module + ".gate", experts.count, experts.hidden);
  add_stacked_banks(builder, experts);
}

void add_model(SchemaBuilder& builder) {
  const Json& text = builder.config().text;
  const bool routed = builder.config().architecture == kRoutedClass;
  refuse_attention_bias(text);
  const HeadDefaults defaults = routed ? HeadDefaults{16, 0} : HeadDefaults{32, 128};
  const AttentionLayout attention{.heads = read_heads(text, defaults), .qk_norm = true};
  map_qwen_wrapper(builder);
  add_embedding(builder);
  for (std::uint64_t number = 0; number < builder.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    add_attention(builder, layer + ".self_attn", attention);
    if (routed) {
      add_routed(builder, layer + ".mlp");
    } else {
      add_gated_mlp(builder, layer + ".mlp", text["intermediate_size"].dimension());
    }
  }
  add_final_norm(builder);
  add_output_head(builder, read_tied_head(builder.config().root));
  add_qwen_vision(builder, kDefaultTaps);
}

}  // namespace

Family family() {
  return {.name = "qwen3_vl",
          .architectures = {"Qwen3VLForConditionalGeneration", kRoutedClass},
          .describe_tensors = add_model};
}

}  // namespace checkpoint::qwen3_vl
