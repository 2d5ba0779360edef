// GLM-5.3-Flash: linear and latent attention on several residual streams, and a vision tower.
// The engine's converter casts every unquantized tensor, to F32 where precision matters.
#include <fmt/format.h>

#include <algorithm>

#include "model/config.h"
#include "model/families/glm_blocks.h"
#include "model/families/registry.h"
#include "model/families/stream_blocks.h"
#include "model/start/needs.h"

namespace checkpoint::glm5_next {
namespace {

constexpr LatentShape kDefaultShape = {1536, 512, 256, 0, 256};
constexpr std::uint64_t kDefaultDenseLayers = 3;
constexpr std::uint64_t kDefaultLatentInterval = 4;

struct Layers {
  std::vector<bool> linear;
  std::vector<bool> routed;
};

Layers read_layers(const Json& text, std::uint64_t count) {
  Layers layers;
  for (std::uint64_t i = 1; i <= count; ++i) {
    layers.linear.push_back(i % kDefaultLatentInterval != 0);
    layers.routed.push_back(i > kDefaultDenseLayers);
  }
  if (const Json types = text["layer_types"])
    layers.linear = read_layer_kinds(types, count, "linear_attention");
  if (const Json types = text["mlp_layer_types"])
    layers.routed = read_layer_kinds(types, count, "sparse");
  return layers;
}

ChannelDeltaNet read_linear_attention(DecoderReader& reader, const std::string& module) {
  const Json& text = reader.text();
  const auto setting = [&](std::string_view nested, std::string_view flat) {
    return text["linear_attn_config"][nested].or_else(text[flat]);
  };
  const std::uint64_t hidden = reader.modules().hidden;
  const std::uint64_t heads = setting("num_heads", "linear_num_heads").dimension_or(64);
  const std::uint64_t head = setting("head_dim", "linear_head_dim").dimension_or(128);
  const std::uint64_t taps =
      setting("short_conv_kernel_size", "linear_conv_kernel_dim").dimension_or(4);
  const std::uint64_t width = axis_length(text, {heads, head});
  ChannelDeltaNet net{
      .shape = {heads, heads, head, taps},
      .input = {module + ".in_proj",
                {{module + ".q_proj", width},
                 {module + ".k_proj", width},
                 {module + ".v_proj", width},
                 {module + ".b_proj", heads},
                 {module + ".f_a_proj", head},
                 {module + ".g_a_proj", head}},
                hidden},
      .convolution = {module + ".conv1d.weight", {3 * width, 1, taps}, kFloats, DType::kBF16},
      .convolution_parts = {module + ".q_conv1d.weight", module + ".k_conv1d.weight",
                            module + ".v_conv1d.weight"},
      .steps = make_linear(module + ".f_b_proj", width, head),
      .gates = make_linear(module + ".g_b_proj", width, head),
      .log_decay = f32_parameter(module + ".A_log", {heads}),
      .step_bias = f32_parameter(module + ".dt_bias", {width}),
      .output_norm = reader.modules().norm(module + ".o_norm", head),
      .output = make_linear(module + ".o_proj", hidden, width)};
  reader.for_inference([&] {
    const Json bound = setting("gate_lower_bound", "linear_lower_bound");
    net.log_floor = static_cast<float>(bound.number_or(-5));
    if (!std::isfinite(net.log_floor) || net.log_floor >= 0) bound.reject("a negative number");
  });
  return net;
}

LatentAttention read_pooled_attention(DecoderReader& reader, std::uint64_t layer,
                                      const LatentShape& shape) {
  const std::string module = attention_module(layer) + ".indexer";
  const std::uint64_t tokens = reader.text()["index_kpool"].dimension_or(16);
  LatentAttention attention = read_latent_attention(reader, layer, shape);
  LatentIndexer& indexer = attention.indexer.emplace(read_latent_indexer(reader, module, shape));
  const std::uint64_t width = indexer.queries.width;
  indexer.pooling = {
      .tokens = tokens,
      .gates = bare_linear(module + ".index_kpool_compress_gate", width, reader.modules().hidden),
      .place_bias = f32_parameter(module + ".index_kpool_compress_ape", {tokens, width})};
  indexer.queries.budget /= tokens;
  return attention;
}

Activation read_activation(const Json& text) {
  require_silu_forward(text["hidden_act"]);
  return {.limit = read_activation_limit(text["swiglu_limit"], 10)};
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  const LatentShape shape = read_latent_shape(text, kDefaultShape);
  if (!text["mhc"].truthy() || shape.rotary_width != 0) {
    refuse_model(text, "FreeToken serves glm5_next only with mhc true and qk_rope_head_dim 0");
  }
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kAsUsed, {kGlmNormEpsilon, read_activation});
  const StandardModules& modules = reader.modules();
  const Layers kinds = read_layers(text, reader.layer_count());
  const std::uint64_t dense = count_leading_dense(text, kinds.routed);
  const StreamModules streams(reader, text, modules, DType::kF32);
  std::vector<Layer> layers;
  for (std::uint64_t number = 0; number < reader.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    layers.push_back(
        {.mixer_connection = StreamConnection{.weights = streams.of_block(layer + ".hc_attn"),
                                              .input_norm = modules.mixer_norm(layer)},
         .mixer = kinds.linear[number]
                      ? Mixer(read_linear_attention(reader, attention_module(number)))
                      : Mixer(read_pooled_attention(reader, number, shape)),
         .feed_forward_connection =
             StreamConnection{.weights = streams.of_block(layer + ".hc_ffn"),
                              .input_norm = modules.feed_forward_norm(layer)},
         .feed_forward = read_glm_feed_forward(reader, number, number >= dense)});
  }
  Architecture architecture = reader.finish(std::move(layers));
  architecture.streams = streams.streams();
  architecture.head_connection =
      StreamConnection{.input = StreamInput::kMean, .input_norm = modules.final_norm()};
  return architecture;
}

void add_tower_linear(SchemaBuilder& builder, const std::string& module, std::uint64_t rows,
                      std::uint64_t columns, Bias bias) {
  add_unquantized_linear(builder, make_linear(module, rows, columns, bias));
}

void add_tower_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t hidden,
                   std::uint64_t width, Bias bias) {
  add_tower_linear(builder, module + ".gate_proj", width, hidden, bias);
  add_tower_linear(builder, module + ".up_proj", width, hidden, bias);
  add_tower_linear(builder, module + ".down_proj", hidden, width, bias);
}

void add_vision(SchemaBuilder& builder, const Json& vision) {
  const std::uint64_t hidden = vision["hidden_size"].dimension_or(1024);
  const std::uint64_t head =
      hidden / vision["num_heads"].or_else(vision["num_attention_heads"]).dimension_or(16);
  const std::uint64_t out = vision["out_hidden_size"].dimension_or(1536);
  const std::uint64_t patch = vision["patch_size"].dimension_or(14);
  const std::uint64_t merge = vision["spatial_merge_size"].dimension_or(2);
  const Bias bias = vision["attention_bias"].flag_or(true) ? Bias::kPresent : Bias::kNone;
  if (head == 0) vision["num_heads"].reject("at most hidden_size");
  copy_with_bias(builder, "visual.patch_embed.proj",
                 {hidden, vision["in_channels"].dimension_or(3),
                  vision["temporal_patch_size"].dimension_or(2), patch, patch});
  for (std::uint64_t i = 0; i < read_layer_count(vision["depth"], 24); ++i) {
    const std::string block = fmt::format("visual.blocks.{}", i);
    builder.copy(block + ".norm1.weight", {hidden});
    builder.copy(block + ".norm2.weight", {hidden});
    add_tower_linear(builder, block + ".attn.qkv", 3 * hidden, hidden, bias);
    add_tower_linear(builder, block + ".attn.proj", hidden, hidden, bias);
    builder.copy(block + ".attn.q_norm.weight", {head});
    builder.copy(block + ".attn.k_norm.weight", {head});
    add_tower_mlp(builder, block + ".mlp", hidden, vision["intermediate_size"].dimension_or(4096),
                  bias);
  }
  builder.copy("visual.post_layernorm.weight", {hidden});
  copy_with_bias(builder, "visual.downsample", {out, hidden, merge, merge});
  builder.copy("visual.merger.proj.weight", {out, out});
  copy_with_bias(builder, "visual.merger.post_projection_norm", {out});
  add_tower_mlp(builder, "visual.merger", out,
                vision["projection_intermediate_size"].dimension_or(10240), Bias::kNone);
}

void map_names(SchemaBuilder& builder) {
  map_text_model(builder, "model.language_model.");
  builder.map_prefix("visual.", "model.visual.");
  builder.overrides().cast_to = DType::kBF16;
}

void describe_tensors(SchemaBuilder& builder) {
  add_tower(builder, builder.config().root["vision_config"], is_wrapped(builder), {"model.visual."},
            add_vision);
  drop_speculative_layers(builder);
}

// The engine has this family's latent attention in one form: without RoPE, and with an indexer that
// pools keys.
void check_latent_attention(const Json& text) {
  const Json without_rope = text["mla_use_nope"].is_absent() && text["mla_nope"]
                                ? text["mla_nope"]
                                : text["mla_use_nope"];
  for (const Json& flag : {without_rope, text["index_kpool_compress"]}) {
    if (!flag.truthy()) refuse_value(flag, "true");
  }
  const Json tail = text["index_kpool_always_select_tail"];
  if (!tail.flag_or(true)) refuse_value(tail, "true");
  if (text["index_kpool"].dimension_or(16) == 1) refuse_value(text["index_kpool"], "2 or more");
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const std::uint64_t count = read_layer_count(text["num_hidden_layers"]);
  require_layer_kinds(
      text["layer_types"], count,
      {"linear_attention", "indexed_attention", "deepseek_sparse_attention", "full_attention"});
  if (std::ranges::count(read_layers(text, count).linear, false) > 0) check_latent_attention(text);
  if (text["index_topk"].dimension_or(2048) % text["index_kpool"].dimension_or(16) != 0)
    text["index_topk"].reject("a multiple of index_kpool");
  if (text["num_key_value_heads"].dimension_or(64) != text["num_attention_heads"].dimension())
    text["num_key_value_heads"].reject("equal to num_attention_heads");
  refuse_nulls(text["linear_attn_config"],
               {"num_heads", "head_dim", "short_conv_kernel_size", "gate_lower_bound"});
  require_plain_rope(needs);
  check_glm_feed_forward(text);
  if (!need_tower(needs, AbsentTower::kImplied)) return;
  const Json vision = needs.config.root["vision_config"];
  require_implemented(vision["hidden_act"], {"silu"});
}

}  // namespace

Family family() {
  return {.name = "glm5_next",
          .architectures = {"Glm5NextForConditionalGeneration", "Glm5NextForCausalLM"},
          .map_names = map_names,
          .read_architecture = read_architecture,
          .describe_tensors = describe_tensors,
          .model_types = {"glm5_next", "glm5_next_text"},
          .takes_flat_config = true,
          .check_start = check_start};
}

}  // namespace checkpoint::glm5_next
