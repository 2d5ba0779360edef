// Qwen3-VL: the decoder of Qwen3 or Qwen3-MoE, with the Qwen vision tower.
#include <fmt/format.h>

#include "model/config.h"
#include "model/families/decoder_reader.h"
#include "model/families/qwen_vision.h"
#include "model/families/registry.h"
#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint::qwen3_vl {
namespace {

constexpr std::string_view kRoutedClass = "Qwen3VLMoeForConditionalGeneration";
constexpr std::uint64_t kDefaultTaps = 3;
constexpr std::uint64_t kExpertsPerToken = 4;
constexpr double kRopeBase = 500'000;

HeadDefaults head_defaults(bool routed) {
  return routed ? HeadDefaults{16, 0} : HeadDefaults{32, 128};
}

MixtureOfExperts read_mixture(DecoderReader& reader, std::uint64_t layer) {
  const Json& text = reader.text();
  if (text["mlp_only_layers"].truthy() || text["decoder_sparse_step"].integer_or(1) != 1) {
    refuse_model(text, "FreeToken serves qwen3_vl only with experts in every layer, or in none");
  }
  const std::uint64_t experts = read_expert_count(text);
  MixtureOfExperts mixture =
      reader.mixture(layer, experts, reader.read_routing(experts, {kExpertsPerToken}));
  mixture.experts.storage = ExpertStorage::kStacked;
  return mixture;
}

// In a text, all three axes of the multimodal RoPE have the same position, so it is plain RoPE.
Architecture read_architecture(const ModelConfig& config) {
  refuse_attention_bias(config.text);
  const bool routed = config.architecture == kRoutedClass;
  DecoderReader reader(config, NormWeights::kAsUsed);
  const AttentionLayout layout{.heads = reader.read_heads(head_defaults(routed)), .qk_norm = true};
  const Rope rope =
      reader.read_rope(layout.heads, {.max_position_embeddings = 128'000, .rope_theta = kRopeBase});
  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    Attention attention = reader.modules().attention(attention_module(layer), layout);
    attention.rope = rope;
    layers.push_back(reader.pre_norm_layer(
        layer, attention,
        routed ? FeedForward(read_mixture(reader, layer)) : FeedForward(reader.dense_mlp(layer))));
  }
  Architecture architecture = reader.finish(std::move(layers));
  architecture.head.tied = read_tied_head(config.root);
  return architecture;
}

void describe_tensors(SchemaBuilder& builder) {
  builder.set_tie_flag(builder.config().root["tie_word_embeddings"]);
  add_qwen_vision(builder, kDefaultTaps);
}

void check_start(StartNeeds& needs) {
  const ModelConfig& config = needs.config;
  const Json& text = config.text;
  const bool routed = config.architecture == kRoutedClass;
  const std::string_view own_type = routed ? "qwen3_vl_moe" : "qwen3_vl";
  if (needs.loader == ConfigLoader::kTransformers && config.model_type != own_type)
    config.root["model_type"].reject(fmt::format("{} for {}", own_type, config.architecture));
  const Heads heads = read_heads(text, head_defaults(routed));
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_scaled_rope(needs, {.drops_lists = true, .usual_base = kRopeBase});
  if (check_qwen_tower_start(needs)) require_rope_sections(text, heads.width, heads.width);
  if (routed) {
    require_silu(text["hidden_act"]);
    read_experts_per_token(text["num_experts_per_tok"], kExpertsPerToken, read_expert_count(text));
  } else {
    require_gated_mlp_activation(text["hidden_act"]);
  }
}

}  // namespace

Family family() {
  return {.name = "qwen3_vl",
          .architectures = {"Qwen3VLForConditionalGeneration", kRoutedClass},
          .map_names = map_qwen_wrapper,
          .read_architecture = read_architecture,
          .describe_tensors = describe_tensors,
          .model_types = {"qwen3_vl", "qwen3_vl_moe"},
          .check_start = check_start};
}

}  // namespace checkpoint::qwen3_vl
