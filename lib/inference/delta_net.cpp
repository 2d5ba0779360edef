// The gated delta net; see DeltaNet in model/architecture.h and DeltaRule in kernels/operations.h.
#include <cmath>

#include "inference/blocks.h"

namespace checkpoint::inference {
namespace {

class DeltaNetBlock final : public Block {
 public:
  DeltaNetBlock(Workspace& workspace, const DeltaNet& net)
      : workspace_(workspace),
        shape_(net.shape),
        output_gate_(net.output_gate == GateActivation::kSilu ? Gate::kSilu : Gate::kSigmoid),
        convolution_(workspace.load(net.convolution)),
        log_decay_(workspace.load(net.log_decay)),
        step_bias_(workspace.load(net.step_bias)),
        output_norm_(workspace.load(net.output_norm)),
        convolution_past_(workspace.reserve_state(shape_.convolution_taps - 1, shape_.channels())),
        state_(workspace.reserve_state(shape_.values(), shape_.head_width)) {
    if (workspace.store().has(net.input)) {
      input_ = workspace.load(net.input);
    } else {
      input_ = workspace.load(net.vector_input);
      scalar_input_ = workspace.load(net.scalar_input);
    }
    output_ = workspace.load(net.output);
  }

  Grid apply(const Step& step, Grid in) override {
    const std::size_t tokens = step.tokens;
    const std::size_t width = shape_.head_width;
    const Grid projected = workspace_.apply(input_, tokens, in);
    const Grid gates = projected.from_value(shape_.channels()).grouped(width);
    const Grid scalars = scalar_input_ ? workspace_.apply(*scalar_input_, tokens, in)
                                       : gates.from_value(shape_.values());

    // The convolution's output is the queries, then the keys, then the values.
    const Grid queries = workspace_.scratch(tokens, shape_.channels()).grouped(width);
    const Grid keys = queries.from_value(shape_.key_heads * width);
    workspace_.run(kernels::Convolve{.tokens = tokens,
                                     .channels = shape_.channels(),
                                     .taps = shape_.convolution_taps,
                                     .weight = convolution_.data,
                                     .past = convolution_past_,
                                     .in = projected,
                                     .out = queries});
    scale_to_length(tokens, queries, 1 / std::sqrt(static_cast<float>(width)));
    scale_to_length(tokens, keys, 1);

    const Grid mixed = workspace_.scratch(tokens, shape_.values()).grouped(width);
    workspace_.run(kernels::DeltaRule{.tokens = tokens,
                                      .heads = shape_.value_heads,
                                      .heads_per_key = shape_.value_heads / shape_.key_heads,
                                      .width = width,
                                      .queries = queries,
                                      .keys = keys,
                                      .values = keys.from_value(shape_.key_heads * width),
                                      .strengths = scalars,
                                      .steps = scalars.from_value(shape_.value_heads),
                                      .step_bias = step_bias_.data,
                                      .log_decay = log_decay_.data,
                                      .state = state_.data,
                                      .out = mixed});
    const Dims heads{tokens, shape_.value_heads, width};
    workspace_.normalize(output_norm_, heads, mixed, mixed);
    workspace_.apply_gate(heads, mixed, output_gate_, gates);
    return workspace_.apply(output_, tokens, mixed);
  }

 private:
  // Scales each head to this Euclidean length. An RMS norm can do that, because a vector's length
  // is its root mean square times the square root of its width.
  void scale_to_length(std::size_t tokens, Grid heads, float length) {
    const auto width = static_cast<float>(shape_.head_width);
    const LoadedNorm norm{.weight_offset = length / std::sqrt(width), .epsilon = 1e-6F / width};
    workspace_.normalize(norm, {tokens, shape_.key_heads, shape_.head_width}, heads, heads);
  }

  Workspace& workspace_;
  DeltaNetShape shape_;
  Gate output_gate_;
  Grid convolution_;
  Grid log_decay_;
  Grid step_bias_;
  LoadedNorm output_norm_;
  Grid convolution_past_;
  Grid state_;
  LoadedLinear input_;                        // DeltaNet::input, or else DeltaNet::vector_input
  std::optional<LoadedLinear> scalar_input_;  // only in the latter case
  LoadedLinear output_;
};

}  // namespace

std::unique_ptr<Block> make_block(BlockContext& context, const DeltaNet& net) {
  return std::make_unique<DeltaNetBlock>(context.workspace, net);
}

}  // namespace checkpoint::inference
