#include "model/families/decoder_reader.h"

#include <cmath>

#include "model/unsupported.h"

namespace checkpoint {
namespace {

void require_silu_forward(const Json& text) {
  const std::string activation = text["hidden_act"].text_or("silu");
  if (activation != "silu" && activation != "swish") {
    fail_no_forward_pass(text, "the activation " + activation);
  }
}

float read_norm_epsilon(const Json& text) {
  const double epsilon = text["rms_norm_eps"].number_or(1e-6);
  if (std::isnan(epsilon) || epsilon < 0 || epsilon > 1) text["rms_norm_eps"].reject("from 0 to 1");
  return static_cast<float>(epsilon);
}

}  // namespace

std::string attention_module(std::uint64_t layer) { return layer_module(layer) + ".self_attn"; }

std::string feed_forward_module(std::uint64_t layer) { return layer_module(layer) + ".mlp"; }

DecoderReader::DecoderReader(const ModelConfig& config, NormWeights norm_weights)
    : text_(config.text),
      modules_{.hidden = text_["hidden_size"].dimension(),
               .norm_weight_offset = norm_weights == NormWeights::kMinusOne ? 1.0F : 0.0F},
      layer_count_(read_layer_count(text_["num_hidden_layers"])) {
  for_inference([&] {
    require_silu_forward(text_);
    modules_.norm_epsilon = read_norm_epsilon(text_);
  });
}

void DecoderReader::for_inference(const std::function<void()>& read) {
  if (!inference_fault_) inference_fault_ = input_fault(read);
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

SoftmaxRouting DecoderReader::read_routing(std::uint64_t expert_count,
                                           const RoutingDefaults& defaults) {
  SoftmaxRouting routing;
  for_inference([&] {
    if (defaults.norm_topk_prob) {
      routing.renormalize = text_["norm_topk_prob"].flag_or(*defaults.norm_topk_prob);
    }
    routing.experts_per_token = read_experts_per_token(text_["num_experts_per_tok"],
                                                       defaults.num_experts_per_tok, expert_count);
  });
  return routing;
}

GatedMlp DecoderReader::dense_mlp(std::uint64_t layer) const {
  return modules_.gated_mlp(feed_forward_module(layer), text_["intermediate_size"].dimension());
}

MixtureOfExperts DecoderReader::mixture(std::uint64_t layer, std::uint64_t expert_count,
                                        const SoftmaxRouting& routing) const {
  const std::string module = feed_forward_module(layer);
  const std::uint64_t width = text_["moe_intermediate_size"].dimension();
  return {.router = make_linear(module + ".gate", expert_count, modules_.hidden),
          .routing = routing,
          .experts = {module + ".experts", expert_count, modules_.hidden, width}};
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
          .inference_fault = inference_fault_};
}

}  // namespace checkpoint
