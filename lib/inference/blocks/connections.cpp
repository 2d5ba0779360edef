// The connectors, which give a block its input from the residual and add its output back.
#include "inference/blocks/blocks.h"

namespace checkpoint::inference {
namespace {

class NormConnector final : public Connector {
 public:
  NormConnector(ModelState& model, const NormConnection& connection)
      : workspace_(model.workspace),
        hidden_(model.architecture.hidden),
        input_norm_(workspace_.load(connection.input_norm)),
        output_norm_(workspace_.load(connection.output_norm)) {}

  Grid read(std::size_t tokens, Grid residual) override {
    if (!input_norm_) return residual;
    return workspace_.normalized(*input_norm_, {tokens, 1, hidden_}, residual);
  }

  void write(std::size_t tokens, Grid output, Grid residual) override {
    if (output_norm_) workspace_.normalize(*output_norm_, {tokens, 1, hidden_}, output, output);
    workspace_.add({tokens, 1, hidden_}, output, residual);
  }

 private:
  Workspace& workspace_;
  std::size_t hidden_;
  std::optional<LoadedNorm> input_norm_;
  std::optional<LoadedNorm> output_norm_;
};

// With n streams, and `low` and `shares` as the two parts of down(normed):
//
//   input       = mean over streams s of normed[s] * sigmoid(up(silu(low / n))[s])
//   residual[s] += 2 * sigmoid(shares[s] / n) * output
class HyperConnector final : public Connector {
 public:
  HyperConnector(ModelState& model, const HyperConnection& connection)
      : workspace_(model.workspace),
        hidden_(model.architecture.hidden),
        streams_(model.architecture.streams),
        rank_(connection.rank),
        per_stream_(1 / static_cast<float>(streams_)),
        norm_(workspace_.load_grouped(connection.norm, hidden_)),
        down_(workspace_.load(connection.down)),
        up_(workspace_.load(connection.up)) {}

  Grid read(std::size_t tokens, Grid residual) override {
    const Grid normed = workspace_.normalized(norm_, {tokens, streams_, hidden_}, residual);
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

class StreamConnector final : public Connector {
 public:
  StreamConnector(ModelState& model, const StreamConnection& connection)
      : workspace_(model.workspace),
        hidden_(model.architecture.hidden),
        streams_(model.architecture.streams),
        input_(connection.input),
        input_norm_(workspace_.load(connection.input_norm)) {
    if (!connection.weights) return;
    const StreamWeights& weights = *connection.weights;
    norm_ = workspace_.load(weights.norm);
    projection_ = workspace_.load(weights.projection);
    weigh_ = {.streams = streams_,
              .rounds = weights.rounds,
              .epsilon = weights.epsilon,
              .write_factor = weights.write_factor,
              .scales = workspace_.load(weights.scales).data,
              .bias = workspace_.load(weights.bias).data};
  }

  Grid read(std::size_t tokens, Grid residual) override {
    if (projection_) {
      const Grid normed = workspace_.normalized(norm_, {tokens, 1, streams_ * hidden_}, residual);
      weigh_.tokens = tokens;
      weigh_.values = workspace_.apply(*projection_, tokens, normed);
      workspace_.run(weigh_);
    }
    const Dims one{tokens, 1, hidden_};
    const Grid sum = workspace_.scratch(tokens, hidden_);
    workspace_.run(kernels::MixStreams{one, streams_, shares(residual).grouped(1), residual, sum});
    workspace_.normalize(input_norm_, one, sum, sum);
    return sum;
  }

  void write(std::size_t tokens, Grid output, Grid residual) override {
    const Dims all{tokens, streams_, hidden_};
    const Grid weights = weigh_.values.grouped(streams_);
    const Grid earlier = workspace_.scratch(tokens, streams_ * hidden_).grouped(hidden_);
    workspace_.copy(all, residual, earlier);
    workspace_.run(
        kernels::MixStreams{all, streams_, weights.from_value(2 * streams_), earlier, residual});
    workspace_.run(kernels::MixStreams{all, 1, weights.from_value(streams_), output, residual,
                                       kernels::Write::kAccumulate});
    if (input_ == StreamInput::kEarlierShares)
      workspace_.copy({tokens, 1, streams_}, weights, shares(residual));
  }

 private:
  // Each stream's weight in the block's input.
  Grid shares(Grid residual) {
    if (input_ == StreamInput::kOwnShares) return weigh_.values;
    if (input_ == StreamInput::kEarlierShares) return residual.from_value(streams_ * hidden_);
    const std::vector<float> equal(streams_, 1 / static_cast<float>(streams_));
    return {workspace_.upload(equal, streams_).data};
  }

  Workspace& workspace_;
  std::size_t hidden_;
  std::size_t streams_;
  StreamInput input_;
  LoadedNorm input_norm_;
  LoadedNorm norm_;
  std::optional<LoadedLinear> projection_;
  kernels::WeighStreams weigh_;  // its values are from the last `read`
};

}  // namespace

std::unique_ptr<Connector> make_connector(ModelState& model, const StreamConnection& connection) {
  return std::make_unique<StreamConnector>(model, connection);
}

std::unique_ptr<Connector> make_connector(ModelState& model, const NormConnection& connection) {
  return std::make_unique<NormConnector>(model, connection);
}

std::unique_ptr<Connector> make_connector(ModelState& model, const HyperConnection& connection) {
  return std::make_unique<HyperConnector>(model, connection);
}

}  // namespace checkpoint::inference
