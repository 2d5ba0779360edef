// Qwen3.5 and 3.6, dense or with experts, with or without the vision tower.
#include "model/families/qwen_hybrid.h"
#include "model/families/qwen_vision.h"
#include "model/families/registry.h"

namespace checkpoint::qwen3_5 {
namespace {

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kMinusOne);
  const bool routed = text["num_experts"].truthy();
  const std::uint64_t experts = routed ? text["num_experts"].dimension() : 0;
  const SoftmaxRouting routing =
      routed ? reader.read_routing(experts, {.num_experts_per_tok = 8}) : SoftmaxRouting();
  std::vector<Mixer> mixers = read_hybrid_mixers(
      reader, {.num_key_value_heads = routed ? 2U : 4U, .partial_rotary_factor = 0.25});

  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < mixers.size(); ++layer) {
    FeedForward feed_forward =
        routed ? FeedForward(mixture_with_shared_expert(reader, layer, experts, routing))
               : FeedForward(reader.dense_mlp(layer));
    layers.push_back(
        reader.pre_norm_layer(layer, std::move(mixers[layer]), std::move(feed_forward)));
  }
  return reader.finish(std::move(layers));
}

}  // namespace

Family family() {
  return {.name = "qwen3_5",
          .architectures = {"Qwen3_5ForConditionalGeneration", "Qwen3_5MoeForConditionalGeneration",
                            "Qwen3_5ForCausalLM", "Qwen3_5MoeForCausalLM"},
          .map_names = map_qwen_wrapper,
          .read_architecture = read_architecture,
          .describe_tensors = describe_hybrid_extras};
}

}  // namespace checkpoint::qwen3_5
