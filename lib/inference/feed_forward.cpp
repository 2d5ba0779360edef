// The feed-forward blocks: a gated MLP, and a mixture of experts.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "inference/blocks.h"

namespace checkpoint::inference {
namespace {

struct LoadedMlp {
  LoadedLinear gate_up;
  LoadedLinear down;

  Grid apply(Workspace& workspace, std::size_t tokens, Grid in) const {
    const std::size_t width = down.weight.matrix.form.columns;
    const Grid gates = workspace.apply(gate_up, tokens, in);
    const Grid values = gates.from_value(width);
    workspace.apply_gate({tokens, 1, width}, values, Gate::kSilu, gates);
    return workspace.apply(down, tokens, values);
  }
};

LoadedMlp load_mlp(Workspace& workspace, const GatedMlp& mlp) {
  return {workspace.load(mlp.gate_up), workspace.load(mlp.down)};
}

class MlpBlock final : public Block {
 public:
  MlpBlock(Workspace& workspace, const GatedMlp& mlp)
      : workspace_(workspace), mlp_(load_mlp(workspace, mlp)) {}

  Grid apply(const Step& step, Grid in) override { return mlp_.apply(workspace_, step.tokens, in); }

 private:
  Workspace& workspace_;
  LoadedMlp mlp_;
};

// Maps each expert that was chosen to the tokens that chose it.
using Routes = std::map<std::size_t, std::vector<kernels::Assignment>>;

// `all_scores` is [tokens, experts]. Of experts with equal scores, the lowest number wins.
Routes route(std::span<const float> all_scores, std::size_t experts,
             const SoftmaxRouting& routing) {
  Routes routes;
  std::vector<std::size_t> order(experts);
  const std::span<std::size_t> chosen = std::span(order).first(routing.experts_per_token);
  for (std::uint32_t token = 0; token < all_scores.size() / experts; ++token) {
    const std::span<const float> scores = all_scores.subspan(token * experts, experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + std::ssize(chosen), {},
                              [&](std::size_t i) { return std::pair(-scores[i], i); });
    const auto share = [&](std::size_t i) { return std::exp(scores[i] - scores[order.front()]); };
    float total = 0;
    for (const std::size_t i : routing.renormalize ? chosen : std::span(order)) total += share(i);
    for (const std::size_t i : chosen) routes[i].push_back({token, share(i) / total});
  }
  return routes;
}

class MixtureBlock final : public Block {
 public:
  MixtureBlock(BlockContext& context, const MixtureOfExperts& mixture)
      : context_(context),
        workspace_(context.workspace),
        mixture_(mixture),
        router_(workspace_.load(mixture.router)),
        gate_up_(workspace_.store().bank(mixture.experts.gate_up_bank())),
        down_(workspace_.store().bank(mixture.experts.down_bank())) {
    if (!mixture.shared) return;
    shared_mlp_ = load_mlp(workspace_, mixture.shared->mlp);
    shared_gate_ = workspace_.load(mixture.shared->gate);
  }

  // The experts are chosen on the host, because the host must then read their weights from disk.
  Grid apply(const Step& step, Grid in) override {
    const Experts& experts = mixture_.experts;
    const std::vector<float> scores = workspace_.download(
        workspace_.apply(router_, step.tokens, in), step.tokens * experts.count);
    const Grid out = apply_shared_expert(step.tokens, in);
    for (const auto& [expert, assignments] : route(scores, experts.count, mixture_.routing)) {
      const Workspace::Scope scope(workspace_);
      const Dims dims{assignments.size(), 1, experts.hidden};
      const kernels::Assignment* list = workspace_.upload(assignments);
      const Grid inputs = workspace_.scratch(dims.tokens, dims.width);
      workspace_.run(kernels::Dispatch{dims, list, in, inputs, kernels::Direction::kGather});
      const LoadedMlp mlp{{gate_up_.expert(expert)}, {down_.expert(expert)}};
      const Grid outputs = mlp.apply(workspace_, dims.tokens, inputs);
      workspace_.run(kernels::Dispatch{dims, list, out, outputs, kernels::Direction::kScatterAdd});
      context_.used_experts.emplace(&experts, expert);
    }
    return out;
  }

 private:
  // Returns zeros if the layer has no shared expert.
  Grid apply_shared_expert(std::size_t tokens, Grid in) {
    const std::size_t hidden = mixture_.experts.hidden;
    if (!mixture_.shared) return workspace_.upload(std::vector<float>(tokens * hidden), hidden);
    const Grid gate = workspace_.apply(shared_gate_, tokens, in);
    const Grid out = shared_mlp_.apply(workspace_, tokens, in);
    workspace_.apply_gate({tokens, 1, hidden}, out, Gate::kSigmoid, gate,
                          kernels::GateScope::kPerGroup);
    return out;
  }

  BlockContext& context_;
  Workspace& workspace_;
  const MixtureOfExperts& mixture_;
  LoadedLinear router_;
  Bank gate_up_;
  Bank down_;
  LoadedMlp shared_mlp_;
  LoadedLinear shared_gate_;
};

}  // namespace

std::unique_ptr<Block> make_block(BlockContext& context, const GatedMlp& mlp) {
  return std::make_unique<MlpBlock>(context.workspace, mlp);
}

std::unique_ptr<Block> make_block(BlockContext& context, const MixtureOfExperts& mixture) {
  return std::make_unique<MixtureBlock>(context, mixture);
}

}  // namespace checkpoint::inference
