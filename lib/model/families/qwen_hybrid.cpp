#include "model/families/qwen_hybrid.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"

namespace checkpoint {

std::vector<bool> read_linear_layers(const Json& text, std::uint64_t layers) {
  std::vector<bool> linear;
  const Json types = text["layer_types"];
  if (!types) {
    const std::uint64_t interval = text["full_attention_interval"].dimension_or(4);
    for (std::uint64_t layer = 1; layer <= layers; ++layer) linear.push_back(layer % interval != 0);
    return linear;
  }
  for (const Json& entry : types.elements()) {
    const std::string type = entry.text();
    linear.push_back(type == "linear_attention");
    if (!linear.back() && type != "full_attention" && type != "indexed_attention" &&
        type != "qwen_sparse_attention") {
      entry.reject("linear_attention or full_attention");
    }
  }
  if (linear.size() != layers) types.reject(fmt::format("one for each of the {} layers", layers));
  return linear;
}

DeltaNetShape read_delta_net_shape(const Json& text) {
  const DeltaNetShape shape{text["linear_num_key_heads"].dimension_or(16),
                            text["linear_num_value_heads"].dimension_or(32),
                            text["linear_key_head_dim"].dimension_or(128),
                            text["linear_value_head_dim"].dimension_or(128),
                            text["linear_conv_kernel_dim"].dimension_or(4)};
  limit::enforce(shape.channels(), limit::kDimension, "the delta net's width", text.file());
  return shape;
}

void add_delta_net(SchemaBuilder& builder, const std::string& module) {
  const std::uint64_t hidden = builder.config().text["hidden_size"].dimension();
  const DeltaNetShape shape = read_delta_net_shape(builder.config().text);
  if (shape.key_width != shape.value_width) {
    builder.refuse("FreeToken needs linear_key_head_dim to equal linear_value_head_dim");
  }
  const LinearPart qkv{module + ".in_proj_qkv", shape.channels()};
  const LinearPart z{module + ".in_proj_z", shape.values()};
  const LinearPart b{module + ".in_proj_b", shape.value_heads};
  const LinearPart a{module + ".in_proj_a", shape.value_heads};
  if (builder.scheme_of({builder.source_name(qkv.module)}).is_plain()) {
    add_linear(builder, {module + ".in_proj", {qkv, z, b, a}, hidden});
  } else {
    add_linear(builder, {module + ".in_proj_qkvz", {qkv, z}, hidden});
    add_linear(builder, {module + ".in_proj_ba", {b, a}, hidden});
  }
  builder.copy(module + ".conv1d.weight", {shape.channels(), 1, shape.kernel});
  builder.copy(module + ".A_log", {shape.value_heads});
  builder.copy(module + ".dt_bias", {shape.value_heads});
  builder.copy(module + ".norm.weight", {shape.value_width});
  add_linear(builder, module + ".out_proj", hidden, shape.values());
}

void add_experts_with_shared(SchemaBuilder& builder, const std::string& module) {
  const Json& text = builder.config().text;
  const Experts experts{module + ".experts", text["num_experts"].dimension(),
                        text["hidden_size"].dimension(), text["moe_intermediate_size"].dimension()};
  add_plain_linear(builder, module + ".gate", experts.count, experts.hidden);
  add_expert_banks(builder, experts);
  add_gated_mlp(builder, module + ".shared_expert",
                text["shared_expert_intermediate_size"].dimension());
  add_plain_linear(builder, module + ".shared_expert_gate", 1, experts.hidden);
}

}  // namespace checkpoint
