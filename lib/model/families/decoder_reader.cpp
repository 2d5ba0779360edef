#include "model/families/decoder_reader.h"

#include "model/config.h"

namespace checkpoint {

void require_silu_forward(const Json& name) {
  const std::string activation = name.text_or("silu");
  if (activation != "silu" && activation != "swish") {
    fail_no_forward_pass(name, "the activation " + activation);
  }
}

Activation read_offset_swiglu(const Json& slope, const Json& limit) {
  return {
      .slope = factor_or(slope, 1.702), .limit = read_activation_limit(limit, 7), .up_offset = 1};
}

std::string attention_module(std::uint64_t layer) { return layer_module(layer) + ".self_attn"; }

std::string feed_forward_module(std::uint64_t layer) { return layer_module(layer) + ".mlp"; }

DecoderReader::DecoderReader(const ModelConfig& config, NormWeights norm_weights,
                             const DecoderTraits& traits)
    : text_(config.text),
      modules_{.hidden = text_["hidden_size"].dimension(),
               .norm_weight_offset = norm_weights == NormWeights::kMinusOne ? 1.0F : 0.0F},
      layer_count_(read_layer_count(text_["num_hidden_layers"])) {
  for_inference([&] {
    if (traits.read_activation == nullptr) {
      require_silu_forward(text_["hidden_act"]);
    } else {
      modules_.activation = traits.read_activation(text_);
    }
    modules_.norm_epsilon = read_epsilon(text_["rms_norm_eps"], traits.rms_norm_eps);
  });
}

void InferenceKeys::for_inference(const std::function<void()>& read) {
  if (!fault_) fault_ = input_fault(read);
}

Heads DecoderReader::read_heads(HeadDefaults defaults) {
  const Heads heads = checkpoint::read_heads(text_, defaults);
  for_inference([&] { require_grouped_heads(text_, heads); });
  return heads;
}

Rope DecoderReader::read_rope(const Heads& heads, const RopeDefaults& defaults) {
  Rope rope;
  for_inference([&] { rope = checkpoint::read_rope(text_, heads.width, defaults); });
  return rope;
}

Routing DecoderReader::read_routing(std::uint64_t expert_count, const RoutingDefaults& defaults) {
  Routing routing;
  for_inference([&] {
    if (defaults.norm_topk_prob) {
      routing.renormalize = text_["norm_topk_prob"].flag_or(*defaults.norm_topk_prob);
    }
    routing.experts_per_token = read_experts_per_token(text_["num_experts_per_tok"],
                                                       defaults.num_experts_per_tok, expert_count);
  });
  return routing;
}

Routing DecoderReader::read_biased_routing(Parameter bias, const RoutingDefaults& defaults) {
  Routing routing = read_routing(bias.shape.front(), defaults);
  routing.scoring = Scoring::kSigmoid;
  routing.bias = std::move(bias);
  return routing;
}

MixtureOfExperts DecoderReader::mixture(const std::string& module, std::uint64_t expert_count,
                                        std::uint64_t width, const Routing& routing) const {
  return {.router = make_linear(module + ".gate", expert_count, modules_.hidden),
          .routing = routing,
          .experts = {.module = module + ".experts",
                      .count = expert_count,
                      .hidden = modules_.hidden,
                      .width = width,
                      .activation = modules_.activation}};
}

GatedMlp DecoderReader::dense_mlp(std::uint64_t layer) const {
  return modules_.gated_mlp(feed_forward_module(layer), text_["intermediate_size"].dimension());
}

MixtureOfExperts DecoderReader::mixture(std::uint64_t layer, std::uint64_t expert_count,
                                        const Routing& routing) const {
  return mixture(feed_forward_module(layer), expert_count,
                 text_["moe_intermediate_size"].dimension(), routing);
}

Layer DecoderReader::pre_norm_layer(std::uint64_t layer, Mixer mixer,
                                    FeedForward feed_forward) const {
  const std::string module = layer_module(layer);
  return {.mixer_connection = NormConnection{modules_.mixer_norm(module)},
          .mixer = std::move(mixer),
          .feed_forward_connection = NormConnection{modules_.feed_forward_norm(module)},
          .feed_forward = std::move(feed_forward)};
}

Architecture DecoderReader::finish(std::vector<Layer> layers) const {
  const std::uint64_t vocabulary = text_["vocab_size"].dimension();
  const bool tied = read_tied_head(text_);
  return {.vocabulary = vocabulary,
          .hidden = modules_.hidden,
          .embedding = modules_.embedding(vocabulary),
          .layers = std::move(layers),
          .head_connection = NormConnection{modules_.final_norm()},
          .head = {modules_.output_head(vocabulary), tied},
          .inference_fault = inference_fault()};
}

}  // namespace checkpoint
