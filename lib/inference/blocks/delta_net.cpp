// The delta nets; see model/architecture/mixers.h, and DeltaRule in kernels/operations.h.
#include <cmath>

#include "inference/blocks/blocks.h"

namespace checkpoint::inference {
namespace {

// What a delta net's projections give for each token.
struct DeltaInputs {
  Grid channels;   // queries, keys and values, before the convolution
  Grid strengths;  // one for each head
  Grid steps;      // one for each head, or for each value of its key
  Grid gates;
};

// All of a delta net between its projections.
class Recurrence {
 public:
  template <typename Net>
  Recurrence(Workspace& workspace, const Net& net, Gate output_gate, float log_floor = 0)
      : workspace_(workspace),
        shape_(net.shape),
        output_gate_(output_gate),
        log_floor_(log_floor),
        steps_per_head_(element_count(net.step_bias.shape) / shape_.value_heads),
        convolution_(workspace.load(net.convolution)),
        log_decay_(workspace.load(net.log_decay)),
        step_bias_(workspace.load(net.step_bias)),
        output_norm_(workspace.load(net.output_norm)),
        convolution_past_(workspace.reserve(shape_.convolution_taps - 1, shape_.channels())),
        state_(workspace.reserve(shape_.values(), shape_.head_width)) {}

  Grid apply(const Step& step, DeltaInputs inputs) {
    const Dims heads{step.tokens, shape_.value_heads, shape_.head_width};
    inputs.steps = inputs.steps.grouped(steps_per_head_);
    workspace_.run(kernels::Decay{{step.tokens, heads.groups, steps_per_head_},
                                  inputs.steps,
                                  step_bias_.data,
                                  log_decay_.data,
                                  log_floor_});
    const Grid mixed = workspace_.scratch(step.tokens, shape_.values()).grouped(heads.width);
    for (const Chunk& chunk : step.chunks) run(chunk, inputs, chunk.of(mixed));
    workspace_.normalize(output_norm_, heads, mixed, mixed);
    workspace_.apply_gate(heads, mixed, output_gate_, inputs.gates.grouped(heads.width));
    return mixed;
  }

 private:
  void run(const Chunk& chunk, const DeltaInputs& inputs, Grid out) {
    const std::size_t tokens = chunk.tokens;
    const std::size_t width = shape_.head_width;
    forget_at_start(workspace_, chunk, {shape_.convolution_taps - 1, 1, shape_.channels()},
                    convolution_past_);
    forget_at_start(workspace_, chunk, {shape_.values(), 1, width}, state_);

    // The convolution's output is the queries, then the keys, then the values.
    const Grid queries = workspace_.scratch(tokens, shape_.channels()).grouped(width);
    const Grid keys = queries.from_value(shape_.key_heads * width);
    workspace_.run(kernels::Convolve{.tokens = tokens,
                                     .channels = shape_.channels(),
                                     .taps = shape_.convolution_taps,
                                     .weight = convolution_.data,
                                     .past = convolution_past_,
                                     .in = chunk.of(inputs.channels),
                                     .out = queries});
    scale_to_length(tokens, queries, 1 / std::sqrt(static_cast<float>(width)));
    scale_to_length(tokens, keys, 1);
    workspace_.run(kernels::DeltaRule{.tokens = tokens,
                                      .heads = shape_.value_heads,
                                      .heads_per_key = shape_.value_heads / shape_.key_heads,
                                      .width = width,
                                      .queries = queries,
                                      .keys = keys,
                                      .values = keys.from_value(shape_.key_heads * width),
                                      .strengths = chunk.of(inputs.strengths),
                                      .decays = chunk.of(inputs.steps),
                                      .decays_by_channel = steps_per_head_ > 1,
                                      .state = state_.data,
                                      .out = out});
  }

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
  float log_floor_;
  std::size_t steps_per_head_;
  Grid convolution_;
  Grid log_decay_;
  Grid step_bias_;
  LoadedNorm output_norm_;
  Grid convolution_past_;
  Grid state_;
};

class DeltaNetBlock final : public Block {
 public:
  DeltaNetBlock(Workspace& workspace, const DeltaNet& net)
      : workspace_(workspace),
        shape_(net.shape),
        recurrence_(workspace, net,
                    net.output_gate == GateActivation::kSilu ? Gate::kSilu : Gate::kSigmoid) {
    if (workspace.store().has(net.input)) {
      input_ = workspace.load(net.input);
    } else {
      input_ = workspace.load(net.vector_input);
      scalar_input_ = workspace.load(net.scalar_input);
    }
    output_ = workspace.load(net.output);
  }

  Grid apply(const Step& step, Grid in) override {
    const Grid channels = workspace_.apply(input_, step.tokens, in);
    const Grid gates = channels.from_value(shape_.channels());
    const Grid scalars = scalar_input_ ? workspace_.apply(*scalar_input_, step.tokens, in)
                                       : gates.from_value(shape_.values());
    const DeltaInputs inputs{channels, scalars, scalars.from_value(shape_.value_heads), gates};
    return workspace_.apply(output_, step.tokens, recurrence_.apply(step, inputs));
  }

 private:
  Workspace& workspace_;
  DeltaNetShape shape_;
  Recurrence recurrence_;
  LoadedLinear input_;                        // DeltaNet::input, or else DeltaNet::vector_input
  std::optional<LoadedLinear> scalar_input_;  // only in the latter case
  LoadedLinear output_;
};

class ChannelDeltaNetBlock final : public Block {
 public:
  ChannelDeltaNetBlock(Workspace& workspace, const ChannelDeltaNet& net)
      : workspace_(workspace),
        shape_(net.shape),
        recurrence_(workspace, net, Gate::kSigmoid, net.log_floor),
        input_(workspace.load(net.input)),
        steps_(workspace.load(net.steps)),
        gates_(workspace.load(net.gates)),
        output_(workspace.load(net.output)) {}

  Grid apply(const Step& step, Grid in) override {
    const Grid channels = workspace_.apply(input_, step.tokens, in);
    const Grid strengths = channels.from_value(shape_.channels());
    const Grid low = strengths.from_value(shape_.value_heads);
    const DeltaInputs inputs{
        channels, strengths, workspace_.apply(steps_, step.tokens, low),
        workspace_.apply(gates_, step.tokens, low.from_value(shape_.head_width))};
    return workspace_.apply(output_, step.tokens, recurrence_.apply(step, inputs));
  }

 private:
  Workspace& workspace_;
  DeltaNetShape shape_;
  Recurrence recurrence_;
  LoadedLinear input_;
  LoadedLinear steps_;
  LoadedLinear gates_;
  LoadedLinear output_;
};

}  // namespace

std::unique_ptr<Block> make_block(ModelState& model, const DeltaNet& net) {
  return std::make_unique<DeltaNetBlock>(model.workspace, net);
}

std::unique_ptr<Block> make_block(ModelState& model, const ChannelDeltaNet& net) {
  return std::make_unique<ChannelDeltaNetBlock>(model.workspace, net);
}

}  // namespace checkpoint::inference
