// Flint: attention with sinks. The first layers may be dense; the others have routed experts and a
// shared one.
#include <fmt/format.h>

#include <set>

#include "model/config.h"
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/start/needs.h"

namespace checkpoint::flint {
namespace {

std::vector<bool> read_routed_layers(const Json& text, std::uint64_t layers) {
  std::vector<bool> routed;
  const std::uint64_t step = text["decoder_sparse_step"].dimension_or(1);
  for (std::uint64_t i = 1; i <= layers; ++i) routed.push_back(i % step == 0);
  for (const Json& dense : text["mlp_only_layers"].elements()) {
    if (dense.integer() >= layers) dense.reject("the number of a layer");
    routed[dense.integer()] = false;
  }
  return routed;
}

MixtureOfExperts read_mixture(DecoderReader& reader, std::uint64_t layer) {
  const Json& text = reader.text();
  const std::string module = feed_forward_module(layer);
  const std::uint64_t count = text["num_experts"].dimension();
  Parameter bias = f32_parameter(module + ".gate.expert_bias", {count});
  bias.may_be_absent = true;
  MixtureOfExperts mixture =
      reader.mixture(layer, count, reader.read_biased_routing(bias, {.norm_topk_prob = true}));
  mixture.shared = {reader.modules().gated_mlp(
      module + ".shared_expert", text["shared_expert_intermediate_size"].dimension())};
  return mixture;
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kAsUsed);
  const AttentionLayout layout{.heads = reader.read_heads({}), .qk_norm = true};
  const Rope rope = reader.read_rope(layout.heads, {});
  const std::uint64_t dense =
      count_leading_dense(text, read_routed_layers(text, reader.layer_count()));
  std::vector<bool> slides(reader.layer_count());
  std::uint64_t window = 0;
  reader.for_inference([&] {
    slides = read_layer_kinds(text["layer_types"], reader.layer_count(), "sliding_attention");
    window = text["sliding_window"].dimension();
  });
  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    const std::string module = attention_module(layer);
    Attention attention = reader.modules().attention(module, layout);
    attention.sinks = f32_parameter(module + ".softmax_offset", {layout.heads.query});
    if (slides[layer]) {
      attention.rope = rope;
      attention.window = window;
    }
    layers.push_back(reader.pre_norm_layer(layer, attention,
                                           layer < dense
                                               ? FeedForward(reader.dense_mlp(layer))
                                               : FeedForward(read_mixture(reader, layer))));
  }
  return reader.finish(std::move(layers));
}

// The engine rotates in the sliding layers and in no others, and needs layers of both types.
void check_layers(const Json& text) {
  const std::uint64_t layers = read_layer_count(text["num_hidden_layers"]);
  const Json types = text["layer_types"];
  require_layer_kinds(types, layers, {"full_attention", "sliding_attention"});
  const std::vector<bool> is_full = read_layer_kinds(types, layers, "full_attention");
  std::set<std::uint64_t> full;
  for (std::uint64_t layer = 0; layer < layers; ++layer) {
    if (is_full[layer]) full.insert(layer);
  }
  if (full.empty() || full.size() == layers)
    refuse_value(types, "models with layers of both types");
  std::set<std::uint64_t> unrotated;
  for (const Json& layer : text["no_rope_layer_indices"].elements())
    unrotated.insert(layer.integer());
  if (unrotated != full)
    refuse_value(text["no_rope_layer_indices"], "the full_attention layers there");
  std::uint64_t next = 0;
  for (const Json& dense : text["mlp_only_layers"].elements()) {
    if (dense.integer() != next++) refuse_value(dense, "the first layers there, in order");
  }
  if (text["decoder_sparse_step"].dimension_or(1) != 1)
    refuse_value(text["decoder_sparse_step"], "1");
}

// transformers 5.27 saves the RoPE settings in rope_parameters, which the engine does not read.
void check_rope_keys(const Json& text) {
  const Json saved = text["rope_parameters"];
  if (const Json type = rope_type_of(saved)) require_implemented(type, {"default"});
  if (const Json base = saved["rope_theta"]; base && !base.equals(text["rope_theta"])) {
    text["rope_theta"].reject(
        fmt::format("{} as in rope_parameters, which FreeToken does not read", base.serialized()));
  }
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  check_rope_keys(text);
  require_keys(text,
               {"layer_types", "no_rope_layer_indices", "mlp_only_layers", "hidden_act",
                "router_score_function", "softmax_type", "sliding_window", "head_dim",
                "num_key_value_heads", "max_position_embeddings", "rope_theta", "rms_norm_eps",
                "intermediate_size", "tie_word_embeddings", "norm_topk_prob"});
  refuse_nulls(text, {"decoder_sparse_step"});
  const Heads heads = read_heads(text, {});
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  if (text["rope_scaling"].truthy()) refuse_value(text["rope_scaling"], "null in this family");
  require_implemented(text["hidden_act"], {"silu"});
  require_implemented(text["router_score_function"], {"sigmoid"});
  require_implemented(text["softmax_type"], {"learnable"});
  require_positive(text, {"sliding_window", "rope_theta", "rms_norm_eps"});
  read_experts_per_token(text["num_experts_per_tok"], 0, text["num_experts"].dimension());
  check_layers(text);
}

}  // namespace

Family family() {
  return {.name = "flint",
          .architectures = {"FlintForCausalLM"},
          .read_architecture = read_architecture,
          .model_types = {"flint"},
          .takes_plain_json = true,
          .check_start = check_start};
}

}  // namespace checkpoint::flint
