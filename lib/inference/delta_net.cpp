// The gated delta net: attention whose memory is one matrix for each head.
#include <cmath>

#include "inference/blocks.h"

namespace checkpoint::inference {
namespace {

class DeltaNet final : public Block {
 public:
  DeltaNet(Workbench& bench, const std::string& module)
      : bench_(bench),
        shape_(bench.settings().delta_net),
        convolution_(bench.load(module + ".conv1d.weight", shape_.channels() * shape_.kernel)),
        log_decay_(bench.load(module + ".A_log", shape_.value_heads)),
        step_bias_(bench.load(module + ".dt_bias", shape_.value_heads)),
        norm_(bench.load(module + ".norm.weight", shape_.value_width)),
        past_(bench.reserve_state(shape_.kernel - 1, shape_.channels())),
        memory_(bench.reserve_state(shape_.values(), shape_.key_width)) {
    const WeightStore& store = bench.store();
    const std::size_t hidden = bench.settings().hidden;
    const std::size_t vector_rows = shape_.channels() + shape_.values();
    const std::size_t scalar_rows = 2 * shape_.value_heads;
    if (store.has(module + ".in_proj.weight")) {
      input_ = store.matrix(module + ".in_proj", vector_rows + scalar_rows, hidden);
    } else {
      input_ = store.matrix(module + ".in_proj_qkvz", vector_rows, hidden);
      scalar_input_ = store.matrix(module + ".in_proj_ba", scalar_rows, hidden);
    }
    output_ = store.matrix(module + ".out_proj", hidden, shape_.values());
  }

  Grid apply(const Step& step, Grid in) override {
    const std::size_t tokens = step.tokens;
    const std::size_t width = shape_.key_width;
    const Grid joined = bench_.multiply(input_, tokens, in);
    const Grid gates = joined.from_value(shape_.channels()).grouped(width);
    const Grid scalars = scalar_input_ ? bench_.multiply(*scalar_input_, tokens, in)
                                       : gates.from_value(shape_.values());

    const Grid queries = bench_.scratch(tokens, shape_.channels()).grouped(width);
    const Grid keys = queries.from_value(shape_.key_heads * width);
    bench_.run(kernels::Convolve{tokens, shape_.channels(), shape_.kernel, 1, convolution_.data,
                                 past_, joined, queries});
    const float root = 1 / std::sqrt(static_cast<float>(width));
    set_length(tokens, queries, root);
    set_length(tokens, keys, 1);

    const Grid mixed = bench_.scratch(tokens, shape_.values()).grouped(width);
    bench_.run(kernels::DeltaRule{.tokens = tokens,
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
                                  .state = memory_.data,
                                  .out = mixed});
    const Dims heads{tokens, shape_.value_heads, width};
    // Unlike the family's other norms, this one stores its weights whole.
    bench_.run(kernels::Normalize{heads, mixed, mixed, norm_, 0, bench_.settings().epsilon});
    bench_.run(
        kernels::Blend{heads, mixed, mixed, false, 1, bench_.settings().delta_net_gate, gates});
    return bench_.multiply(output_, tokens, mixed);
  }

 private:
  // A vector's length is its root mean square times the root of its width.
  void set_length(std::size_t tokens, Grid heads, float length) {
    const auto width = static_cast<float>(shape_.key_width);
    const Dims dims{tokens, shape_.key_heads, shape_.key_width};
    bench_.run(
        kernels::Normalize{dims, heads, heads, {}, length / std::sqrt(width), 1e-6F / width});
  }

  Workbench& bench_;
  DeltaNetShape shape_;
  Grid convolution_;
  Grid log_decay_;
  Grid step_bias_;
  Grid norm_;
  Grid past_;
  Grid memory_;
  Weight input_;                        // queries, keys, values, gates, strengths, steps
  std::optional<Weight> scalar_input_;  // the last two, where only the others are quantized
  Weight output_;
};

}  // namespace

std::unique_ptr<Block> make_delta_net(Workbench& bench, const std::string& module) {
  return std::make_unique<DeltaNet>(bench, module);
}

}  // namespace checkpoint::inference
