// The connectors, which give a block its input from the residual and add its output back.
#include "inference/blocks.h"

namespace checkpoint::inference {
namespace {

class NormConnector final : public Connector {
 public:
  NormConnector(BlockContext& context, const NormConnection& connection)
      : workspace_(context.workspace),
        hidden_(context.architecture.hidden),
        norm_(workspace_.load(connection.input_norm)) {}

  Grid read(std::size_t tokens, Grid residual) override {
    const Grid normed = workspace_.scratch(tokens, hidden_);
    workspace_.normalize(norm_, {tokens, 1, hidden_}, residual, normed);
    return normed;
  }

  void write(std::size_t tokens, Grid output, Grid residual) override {
    workspace_.add({tokens, 1, hidden_}, output, residual);
  }

 private:
  Workspace& workspace_;
  std::size_t hidden_;
  LoadedNorm norm_;
};

// With n streams, and `low` and `shares` as the two parts of down(normed):
//
//   input       = mean over streams s of normed[s] * sigmoid(up(silu(low / n))[s])
//   residual[s] += 2 * sigmoid(shares[s] / n) * output
class HyperConnector final : public Connector {
 public:
  HyperConnector(BlockContext& context, const HyperConnection& connection)
      : workspace_(context.workspace),
        hidden_(context.architecture.hidden),
        streams_(context.architecture.streams),
        rank_(connection.rank),
        per_stream_(1 / static_cast<float>(streams_)),
        norm_(workspace_.load_grouped(connection.norm, hidden_)),
        down_(workspace_.load(connection.down)),
        up_(workspace_.load(connection.up)) {}

  Grid read(std::size_t tokens, Grid residual) override {
    const Grid normed = workspace_.scratch(tokens, streams_ * hidden_).grouped(hidden_);
    workspace_.normalize(norm_, {tokens, streams_, hidden_}, residual, normed);
    const Grid low = workspace_.apply(down_, tokens, normed);
    shares_ = low.from_value(rank_).grouped(1);
    // silu(low / n), computed as low / n times its own sigmoid.
    workspace_.run(kernels::ScaleAndGate{{tokens, 1, rank_},
                                         low,
                                         low,
                                         kernels::Write::kAssign,
                                         per_stream_,
                                         Gate::kSigmoid,
                                         low,
                                         per_stream_});
    const Grid gates = workspace_.apply(up_, tokens, low);
    const Grid mean = workspace_.scratch(tokens, hidden_);
    const Dims one_stream{tokens, 1, hidden_};
    for (std::size_t at = 0; at < streams_ * hidden_; at += hidden_) {
      const auto write = at == 0 ? kernels::Write::kAssign : kernels::Write::kAccumulate;
      workspace_.run(kernels::ScaleAndGate{one_stream, normed.from_value(at), mean, write,
                                           per_stream_, Gate::kSigmoid, gates.from_value(at)});
    }
    return mean;
  }

  void write(std::size_t tokens, Grid output, Grid residual) override {
    const Dims all_streams{tokens, streams_, hidden_};
    workspace_.run(kernels::ScaleAndGate{all_streams, output.grouped(0), residual,
                                         kernels::Write::kAccumulate, 2, Gate::kSigmoid, shares_,
                                         per_stream_, kernels::GateScope::kPerGroup});
  }

 private:
  Workspace& workspace_;
  std::size_t hidden_;
  std::size_t streams_;
  std::size_t rank_;
  float per_stream_;  // 1 / n
  LoadedNorm norm_;
  LoadedLinear down_;
  LoadedLinear up_;
  Grid shares_;  // from the last `read`
};

}  // namespace

std::unique_ptr<Connector> make_connector(BlockContext& context, const NormConnection& connection) {
  return std::make_unique<NormConnector>(context, connection);
}

std::unique_ptr<Connector> make_connector(BlockContext& context,
                                          const HyperConnection& connection) {
  return std::make_unique<HyperConnector>(context, connection);
}

}  // namespace checkpoint::inference
