// The feed-forward blocks: one gated MLP, or a few of many experts.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "inference/blocks.h"

namespace checkpoint::inference {
namespace {

struct Mlp {
  Weight gate_up;
  Weight down;

  Grid apply(Workbench& bench, std::size_t tokens, Grid in) const {
    const std::size_t width = down.matrix.form.columns;
    const Grid gates = bench.multiply(gate_up, tokens, in);
    const Grid values = gates.from_value(width);
    bench.run(kernels::Blend{{tokens, 1, width}, values, values, false, 1, Gate::kSilu, gates});
    return bench.multiply(down, tokens, values);
  }
};

Mlp find_mlp(const Workbench& bench, const std::string& module, std::size_t width) {
  const std::size_t hidden = bench.settings().hidden;
  return {bench.store().matrix(module + ".gate_up_proj", 2 * width, hidden),
          bench.store().matrix(module + ".down_proj", hidden, width)};
}

class Dense final : public Block {
 public:
  Dense(Workbench& bench, const std::string& module)
      : bench_(bench), mlp_(find_mlp(bench, module, bench.settings().dense_width)) {}

  Grid apply(const Step& step, Grid in) override { return mlp_.apply(bench_, step.tokens, in); }

 private:
  Workbench& bench_;
  Mlp mlp_;
};

// For each expert that any token chose, those tokens.
using Routes = std::map<std::size_t, std::vector<kernels::Assignment>>;

Routes route(std::span<const float> all_scores, const ExpertSettings& experts) {
  Routes routes;
  std::vector<std::size_t> order(experts.count);
  const std::span<std::size_t> chosen = std::span(order).first(experts.per_token);
  for (std::uint32_t token = 0; token < all_scores.size() / experts.count; ++token) {
    const std::span<const float> scores = all_scores.subspan(token * experts.count, experts.count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + std::ssize(chosen), {},
                              [&](std::size_t i) { return std::pair(-scores[i], i); });
    const auto share = [&](std::size_t i) { return std::exp(scores[i] - scores[order.front()]); };
    float total = 0;
    for (const std::size_t i : experts.renormalize ? chosen : std::span(order)) total += share(i);
    for (const std::size_t i : chosen) routes[i].push_back({token, share(i) / total});
  }
  return routes;
}

class ExpertMixture final : public Block {
 public:
  ExpertMixture(Workbench& bench, const std::string& module, std::size_t layer, ExpertSet& used)
      : bench_(bench),
        shape_(*bench.settings().experts),
        hidden_(bench.settings().hidden),
        layer_(layer),
        used_(used),
        router_(bench.store().matrix(module + ".gate", shape_.count, hidden_)),
        gate_up_(bench.store().bank("gate_up", layer, shape_.count, 2 * shape_.width, hidden_)),
        down_(bench.store().bank("down", layer, shape_.count, hidden_, shape_.width)) {
    if (shape_.shared_width == 0) return;
    shared_ = find_mlp(bench, module + ".shared_expert", shape_.shared_width);
    shared_gate_ = bench.store().matrix(module + ".shared_expert_gate", 1, hidden_);
  }

  // The host routes, because it is the host that must fetch the chosen experts.
  Grid apply(const Step& step, Grid in) override {
    const std::vector<float> scores =
        bench_.download(bench_.multiply(router_, step.tokens, in), step.tokens * shape_.count);
    const Grid out = apply_shared(step.tokens, in);
    for (const auto& [expert, assignments] : route(scores, shape_)) {
      const Workbench::Scope scope(bench_);
      const std::size_t tokens = assignments.size();
      const Dims dims{tokens, 1, hidden_};
      const kernels::Assignment* list = bench_.upload(assignments);
      const Grid packed = bench_.scratch(tokens, hidden_);
      bench_.run(kernels::Dispatch{dims, list, in, packed});
      const Mlp mlp{gate_up_.expert(expert), down_.expert(expert)};
      bench_.run(kernels::Dispatch{dims, list, out, mlp.apply(bench_, tokens, packed), true});
      used_.emplace(layer_, expert);
    }
    return out;
  }

 private:
  Grid apply_shared(std::size_t tokens, Grid in) {
    if (!shared_) return bench_.upload(std::vector<float>(tokens * hidden_), hidden_);
    const Grid gate = bench_.multiply(shared_gate_, tokens, in);
    const Grid out = shared_->apply(bench_, tokens, in);
    bench_.run(
        kernels::Blend{{tokens, 1, hidden_}, out, out, false, 1, Gate::kSigmoid, gate, 1, true});
    return out;
  }

  Workbench& bench_;
  ExpertSettings shape_;
  std::size_t hidden_;
  std::size_t layer_;
  ExpertSet& used_;
  Weight router_;
  Bank gate_up_;
  Bank down_;
  std::optional<Mlp> shared_;
  Weight shared_gate_;
};

}  // namespace

std::unique_ptr<Block> make_dense(Workbench& bench, const std::string& module) {
  return std::make_unique<Dense>(bench, module);
}

std::unique_ptr<Block> make_experts(Workbench& bench, const std::string& module, std::size_t layer,
                                    ExpertSet& used) {
  return std::make_unique<ExpertMixture>(bench, module, layer, used);
}

}  // namespace checkpoint::inference
