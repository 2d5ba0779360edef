// gpt-oss: attention with sinks, and stacked MXFP4 experts with biases.
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/schema/builder.h"
#include "model/start/needs.h"

namespace checkpoint::gpt_oss {
namespace {

constexpr HeadDefaults kDefaultHeads = {.key_value = 8, .width = 64};
constexpr std::uint64_t kExpertsPerToken = 4;
constexpr double kRopeBase = 150'000;

std::uint64_t read_grouped_width(const Json& value) {
  if (value.dimension() % kMxGroup != 0)
    value.reject("a multiple of 32, the size of an MXFP4 group");
  return value.dimension();
}

Activation read_activation(const Json& text) {
  return read_offset_swiglu(text["hidden_act_alpha"], text["swiglu_limit"]);
}

MixtureOfExperts read_mixture(DecoderReader& reader, std::uint64_t layer) {
  const Json& text = reader.text();
  const std::string module = feed_forward_module(layer);
  const std::uint64_t count = read_expert_count(text);
  const std::uint64_t hidden = read_grouped_width(text["hidden_size"]);
  MixtureOfExperts mixture =
      reader.mixture(module, count, read_grouped_width(text["intermediate_size"]),
                     reader.read_routing(count, {kExpertsPerToken}));
  mixture.router = make_linear(module + ".router", count, hidden, Bias::kPresent);
  mixture.experts.storage = ExpertStorage::kBiasedMxfp4;
  return mixture;
}

// Without settings of its own, a config has the releases' YaRN.
Rope read_scaled_rope(DecoderReader& reader, const Heads& heads) {
  Rope rope =
      reader.read_rope(heads, {.max_position_embeddings = 131'072, .rope_theta = kRopeBase});
  if (rope_object(reader.text())) return rope;
  rope.scaling = YarnScaling{.few_rotations = 1,
                             .many_rotations = 32,
                             .factor = 32,
                             .trained_context = 4096,
                             .rounds_bounds = false,
                             .amplitude = 1 + std::log(32.0) / 10};
  return rope;
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  DecoderReader reader(config, NormWeights::kAsUsed, {1e-5, read_activation});
  const Bias bias = text["attention_bias"].flag_or(true) ? Bias::kPresent : Bias::kNone;
  const AttentionLayout layout{
      .heads = reader.read_heads(kDefaultHeads), .qkv_bias = bias, .output_bias = bias};
  const Rope rope = read_scaled_rope(reader, layout.heads);
  std::vector<bool> slides;
  for (std::uint64_t i = 0; i < reader.layer_count(); ++i) slides.push_back(i % 2 == 0);
  std::uint64_t window = 0;
  reader.for_inference([&] {
    window = text["sliding_window"].dimension_or(128);
    if (const Json types = text["layer_types"])
      slides = read_layer_kinds(types, reader.layer_count(), "sliding_attention");
  });
  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    Attention attention = reader.modules().attention(attention_module(layer), layout);
    attention.rope = rope;
    attention.window = slides[layer] ? window : 0;
    attention.sinks = {attention_module(layer) + ".sinks", {layout.heads.query}};
    layers.push_back(reader.pre_norm_layer(layer, attention, read_mixture(reader, layer)));
  }
  return reader.finish(std::move(layers));
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const Heads heads = read_heads(text, kDefaultHeads);
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_scaled_rope(needs, {.null_base_is_usual = true, .usual_base = kRopeBase});
  require_positive(text, {"sliding_window"});
  read_experts_per_token(text["num_experts_per_tok"], kExpertsPerToken, read_expert_count(text));
}

}  // namespace

Family family() {
  return {.name = "gpt_oss",
          .architectures = {"GptOssForCausalLM"},
          .read_architecture = read_architecture,
          .model_types = {"gpt_oss"},
          .check_start = check_start,
          .dialects = {dialect::kMxfp4}};
}

}  // namespace checkpoint::gpt_oss
