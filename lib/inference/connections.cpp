// How blocks meet the residual.
#include "inference/blocks.h"

namespace checkpoint::inference {
namespace {

class NormConnection final : public Connection {
 public:
  NormConnection(Workbench& bench, const std::string& module)
      : bench_(bench),
        hidden_(bench.settings().hidden),
        norm_(bench.load(module + ".weight", hidden_)) {}

  Grid read(std::size_t tokens, Grid residual) override {
    const Grid normed = bench_.scratch(tokens, hidden_);
    bench_.normalize({tokens, 1, hidden_}, residual, norm_, normed);
    return normed;
  }

  void write(std::size_t tokens, Grid output, Grid residual) override {
    bench_.add({tokens, 1, hidden_}, output, residual);
  }

 private:
  Workbench& bench_;
  std::size_t hidden_;
  Grid norm_;
};

// The residual is several streams. A block reads their gated mean, and each stream takes its own
// share of the block's output.
class HyperConnection final : public Connection {
 public:
  HyperConnection(Workbench& bench, const std::string& module, bool writes)
      : bench_(bench),
        hidden_(bench.settings().hidden),
        shape_(*bench.settings().streams),
        per_stream_(1 / static_cast<float>(shape_.count)),
        norm_(bench.load(module + ".hc_norm.weight", width()).grouped(hidden_)),
        down_(bench.store().matrix(
            module + (writes ? ".input_mix_weight_down_block_inject" : ".input_mix_weight_down"),
            shape_.rank + (writes ? shape_.count : 0), width())),
        up_(bench.store().matrix(module + ".input_mix_weight_up", width(), shape_.rank)) {}

  Grid read(std::size_t tokens, Grid residual) override {
    const Grid normed = bench_.scratch(tokens, width()).grouped(hidden_);
    bench_.normalize({tokens, shape_.count, hidden_}, residual, norm_, normed);
    const Grid low = bench_.multiply(down_, tokens, normed);
    shares_ = low.from_value(shape_.rank).grouped(1);
    // silu(x / streams), as x / streams times its own sigmoid.
    bench_.run(kernels::Blend{
        {tokens, 1, shape_.rank}, low, low, false, per_stream_, Gate::kSigmoid, low, per_stream_});
    const Grid gates = bench_.multiply(up_, tokens, low);
    const Grid mean = bench_.scratch(tokens, hidden_);
    const Dims one_stream{tokens, 1, hidden_};
    for (std::size_t at = 0; at < width(); at += hidden_) {
      bench_.run(kernels::Blend{one_stream, normed.from_value(at), mean, at > 0, per_stream_,
                                Gate::kSigmoid, gates.from_value(at)});
    }
    return mean;
  }

  void write(std::size_t tokens, Grid output, Grid residual) override {
    const Dims streams{tokens, shape_.count, hidden_};
    bench_.run(kernels::Blend{streams, output.grouped(0), residual, true, 2, Gate::kSigmoid,
                              shares_, per_stream_, true});
  }

 private:
  [[nodiscard]] std::size_t width() const { return shape_.count * hidden_; }

  Workbench& bench_;
  std::size_t hidden_;
  StreamSettings shape_;
  float per_stream_;
  Grid norm_;
  Weight down_;
  Weight up_;
  Grid shares_;
};

}  // namespace

std::unique_ptr<Connection> make_norm_connection(Workbench& bench, const std::string& module) {
  return std::make_unique<NormConnection>(bench, module);
}

std::unique_ptr<Connection> make_hyper_connection(Workbench& bench, const std::string& module,
                                                  bool writes) {
  return std::make_unique<HyperConnection>(bench, module, writes);
}

}  // namespace checkpoint::inference
