// MiniMax-M2: experts in every layer. Its query and key norms span all heads instead of one.
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint::minimax_m2 {
namespace {

constexpr HeadDefaults kDefaultHeads = {.key_value = 8, .width = 128};
constexpr std::uint64_t kExpertsPerToken = 8;
constexpr double kRopeBase = 5e6;

MixtureOfExperts read_mixture(DecoderReader& reader, std::uint64_t layer) {
  const Json& text = reader.text();
  const std::string module = layer_module(layer) + ".block_sparse_moe";
  const Json width = text["moe_intermediate_size"].truthy() ? text["moe_intermediate_size"]
                                                            : text["intermediate_size"];
  const std::uint64_t count = read_expert_count(text);
  const Routing routing = reader.read_biased_routing(
      f32_parameter(module + ".e_score_correction_bias", {count}), {kExpertsPerToken});
  MixtureOfExperts mixture = reader.mixture(module, count, width.dimension(), routing);
  mixture.experts = with_numbered_names(mixture.experts);
  return mixture;
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kAsUsed);
  const StandardModules& modules = reader.modules();
  const Heads heads = reader.read_heads(kDefaultHeads);
  Rope rope = reader.read_rope(
      heads,
      {.max_position_embeddings = 196'608, .partial_rotary_factor = 1, .rope_theta = kRopeBase});
  reader.for_inference([&] {
    rope.width = rotated_width(text, text["rotary_dim"].dimension_or(rope.width), heads.width);
  });
  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    const std::string module = attention_module(layer);
    Attention attention = modules.attention(module, {heads});
    attention.rope = rope;
    if (text["use_qk_norm"].truthy()) {
      attention.query_norm = modules.norm(module + ".q_norm", heads.query * heads.width);
      attention.key_norm = modules.norm(module + ".k_norm", heads.key_value * heads.width);
      attention.norms_span_heads = true;
    }
    layers.push_back(reader.pre_norm_layer(layer, attention, read_mixture(reader, layer)));
  }
  return reader.finish(std::move(layers));
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const Heads heads = read_heads(text, kDefaultHeads);
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  // The engine hands the settings on only if they ask for a scaling.
  const bool is_scaled = rope_type_of(rope_object(text)).text_or("default") != "default";
  require_scaled_rope(needs,
                      {.drops_lists = !is_scaled, .usual_base = kRopeBase, .usual_share = 1});
  if (const Json rotated = text["rotary_dim"]) {
    require_rotated_part(rotated, rotated.number(), heads.width);
  } else {
    require_partial_rope(text, heads.width, 1);
  }
  require_silu(text["hidden_act"]);
  read_experts_per_token(text["num_experts_per_tok"], kExpertsPerToken, read_expert_count(text));
}

}  // namespace

Family family() {
  return {.name = "minimax_m2",
          .architectures = {"MiniMaxM2ForCausalLM"},
          .read_architecture = read_architecture,
          .describe_tensors = drop_speculative_head,
          .model_types = {"minimax_m2"},
          .check_start = check_start};
}

}  // namespace checkpoint::minimax_m2
