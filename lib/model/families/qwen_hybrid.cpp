#include "model/families/qwen_hybrid.h"

#include <algorithm>

#include "base/limits.h"
#include "model/config.h"
#include "model/families/qwen_vision.h"
#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint {
namespace {

// For each layer, true if it has a delta net and false if it has attention.
std::vector<bool> read_delta_net_layers(const Json& text, std::uint64_t layers) {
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
  require_one_per_layer(types, layers);
  return linear;
}

DeltaNetShape read_delta_net_shape(const Json& text) {
  const DeltaNetShape shape{.key_heads = text["linear_num_key_heads"].dimension_or(16),
                            .value_heads = text["linear_num_value_heads"].dimension_or(32),
                            .head_width = text["linear_key_head_dim"].dimension_or(128),
                            .convolution_taps = text["linear_conv_kernel_dim"].dimension_or(4)};
  const std::uint64_t value_width = text["linear_value_head_dim"].dimension_or(128);
  limit::enforce(2 * shape.key_heads * shape.head_width + shape.value_heads * value_width,
                 limit::kDimension, "the delta net's width", text.file());
  if (value_width != shape.head_width) {
    refuse_model(text, "FreeToken needs linear_key_head_dim to equal linear_value_head_dim");
  }
  return shape;
}

void require_grouped_delta_heads(const Json& text) {
  const DeltaNetShape shape = read_delta_net_shape(text);
  if (shape.value_heads % shape.key_heads != 0)
    text["linear_num_key_heads"].reject("a divisor of linear_num_value_heads");
}

HeadDefaults head_defaults_of(const HybridDefaults& defaults) {
  return {.key_value = defaults.num_key_value_heads, .width = 256};
}

DeltaNet make_delta_net(const StandardModules& modules, const std::string& module,
                        const DeltaNetShape& shape) {
  const LinearPart query_key_value{module + ".in_proj_qkv", shape.channels()};
  const LinearPart gates{module + ".in_proj_z", shape.values()};
  const LinearPart strengths{module + ".in_proj_b", shape.value_heads};
  const LinearPart steps{module + ".in_proj_a", shape.value_heads};
  RmsNorm output_norm = modules.norm(module + ".norm", shape.head_width);
  // Unlike these families' other norms, its weights are not stored minus one.
  output_norm.weight_offset = 0;
  return {
      .shape = shape,
      .input = {module + ".in_proj", {query_key_value, gates, strengths, steps}, modules.hidden},
      .vector_input = {module + ".in_proj_qkvz", {query_key_value, gates}, modules.hidden},
      .scalar_input = {module + ".in_proj_ba", {strengths, steps}, modules.hidden},
      .convolution = {module + ".conv1d.weight", {shape.channels(), 1, shape.convolution_taps}},
      .log_decay = {module + ".A_log", {shape.value_heads}},
      .step_bias = {module + ".dt_bias", {shape.value_heads}},
      .output_norm = std::move(output_norm),
      .output = make_linear(module + ".out_proj", modules.hidden, shape.values())};
}

}  // namespace

std::vector<Mixer> read_hybrid_mixers(DecoderReader& reader, const HybridDefaults& defaults) {
  const Json& text = reader.text();
  const AttentionLayout layout{
      .heads = reader.read_heads(head_defaults_of(defaults)), .qk_norm = true, .gated = true};
  const Rope rope = reader.read_rope(
      layout.heads,
      {.max_position_embeddings = 32'768, .partial_rotary_factor = defaults.partial_rotary_factor});
  reader.for_inference([&] { require_grouped_delta_heads(text); });

  std::vector<Mixer> mixers;
  for (const bool has_delta_net : read_delta_net_layers(text, reader.layer_count())) {
    const std::uint64_t layer = mixers.size();
    if (has_delta_net) {
      mixers.emplace_back(make_delta_net(reader.modules(), layer_module(layer) + ".linear_attn",
                                         read_delta_net_shape(text)));
    } else {
      Attention attention = reader.modules().attention(attention_module(layer), layout);
      attention.rope = rope;
      mixers.emplace_back(std::move(attention));
    }
  }
  return mixers;
}

MixtureOfExperts mixture_with_shared_expert(const DecoderReader& reader, std::uint64_t layer,
                                            std::uint64_t expert_count, const Routing& routing) {
  MixtureOfExperts mixture = reader.mixture(layer, expert_count, routing);
  const std::string module = feed_forward_module(layer);
  const std::uint64_t width = reader.text()["shared_expert_intermediate_size"].dimension();
  mixture.shared = {
      .mlp = reader.modules().gated_mlp(module + ".shared_expert", width),
      .gate = make_linear(module + ".shared_expert_gate", 1, reader.modules().hidden)};
  return mixture;
}

std::uint64_t check_hybrid_start(StartNeeds& needs, const HybridDefaults& defaults) {
  const Json& text = needs.config.text;
  const bool has_tower = check_qwen_tower_start(needs);
  const Json taps = needs.config.root["vision_config"]["deepstack_visual_indexes"];
  if (has_tower && taps.truthy()) refuse_value(taps, "an empty list in this family");
  if (!text["layer_types"]) refuse_nulls(text, {"full_attention_interval"});
  require_silu(text["hidden_act"]);
  require_grouped_delta_heads(text);
  const std::vector<bool> linear =
      read_delta_net_layers(text, read_layer_count(text["num_hidden_layers"]));
  if (std::ranges::count(linear, false) == 0) return 0;

  const Heads heads = read_heads(text, head_defaults_of(defaults));
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_scaled_rope(needs, {.drops_lists = true, .usual_share = defaults.partial_rotary_factor});
  // A share of null is not an absent one: it means the whole head.
  const bool is_unset = rope_object(text)["partial_rotary_factor"].is_absent() &&
                        text["partial_rotary_factor"].is_absent();
  const std::uint64_t rotated =
      require_partial_rope(text, heads.width, is_unset ? defaults.partial_rotary_factor : 1);
  if (has_tower) require_rope_sections(text, rotated, heads.width);
  return rotated;
}

void describe_hybrid_extras(SchemaBuilder& builder) {
  add_qwen_vision(builder);
  builder.keep_draft();
  builder.drop_modules("draft head (MTP)", {"mtp.", "model.mtp."});
}

}  // namespace checkpoint
