// gpt-oss: attention with sinks, and stacked MXFP4 experts with biases.
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"
#include "model/start/rope_needs.h"

namespace checkpoint::gpt_oss {
namespace {

constexpr HeadDefaults kDefaultHeads = {.key_value = 8, .width = 64};

// Adds the three banks of one projection. The engine's kernel wants the output axis last, so codes
// and scales are transposed. That is done byte by byte, which keeps the two 4-bit codes of a byte
// together. The rows of gate and up alternate in the download, and stay in that order.
void add_projection(SchemaBuilder& builder, const Experts& experts, std::uint64_t layer,
                    const std::string& name, std::uint64_t rows, std::uint64_t columns) {
  const std::string source = experts.module + "." + name + "_proj";
  const std::uint64_t groups = columns / kMxGroup;
  const auto add = [&](const char* role, DType type, Shape shape, Piece piece) {
    builder.add({bank_entry_name(name + role, layer),
                 {type},
                 std::move(shape),
                 {{Run{{std::move(piece)}}}},
                 TensorKind::kBank});
  };
  add("_blocks", DType::kU8, {experts.count, columns / 2, rows},
      transposed({source + "_blocks", {DType::kU8}, {experts.count, rows, groups, kMxGroup / 2}}));
  add("_scales", DType::kU8, {experts.count, groups, rows},
      transposed({source + "_scales", {DType::kU8}, {experts.count, rows, groups}}));
  add("_bias", DType::kBF16, {experts.count, rows},
      copy_of({source + "_bias", kFloats, {experts.count, rows}}));
}

std::uint64_t read_grouped_width(const Json& value) {
  if (value.dimension() % kMxGroup != 0)
    value.reject("a multiple of 32, the size of an MXFP4 group");
  return value.dimension();
}

void add_routed(SchemaBuilder& builder, const std::string& module) {
  const Json& text = builder.config().text;
  const Experts experts{module + ".experts", read_expert_count(text),
                        read_grouped_width(text["hidden_size"]),
                        read_grouped_width(text["intermediate_size"])};
  if (builder.scheme_of({experts.module}).is_plain()) {
    refuse_quantization(builder.config().quantization,
                        "FreeToken serves " + experts.module + " only as MXFP4");
  }
  copy_with_bias(builder, module + ".router", {experts.count, experts.hidden});
  const std::uint64_t layer = builder.add_bank_layer("mxfp4_triton", experts.count);
  add_projection(builder, experts, layer, "gate_up", 2 * experts.width, experts.hidden);
  add_projection(builder, experts, layer, "down", experts.hidden, experts.width);
}

void add_model(SchemaBuilder& builder) {
  const Json& text = builder.config().text;
  const Bias bias = text["attention_bias"].flag_or(true) ? Bias::kPresent : Bias::kNone;
  const AttentionLayout attention{
      .heads = read_heads(text, kDefaultHeads), .qkv_bias = bias, .output_bias = bias};
  add_embedding(builder);
  for (std::uint64_t number = 0; number < builder.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    add_attention(builder, layer + ".self_attn", attention);
    builder.copy(layer + ".self_attn.sinks", {attention.heads.query});
    add_routed(builder, layer + ".mlp");
  }
  add_final_norm(builder);
  add_output_head(builder);
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const Heads heads = read_heads(text, kDefaultHeads);
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_scaled_rope(needs, {.null_base_is_usual = true});
  require_positive(text, {"sliding_window"});
  read_experts_per_token(text["num_experts_per_tok"], 4, read_expert_count(text));
}

}  // namespace

Family family() {
  return {.name = "gpt_oss",
          .architectures = {"GptOssForCausalLM"},
          .describe_tensors = add_model,
          .model_types = {"gpt_oss"},
          .check_start = check_start,
          .dialects = {dialect::kMxfp4}};
}

}  // namespace checkpoint::gpt_oss
