// The feed-forward blocks: a gated MLP, a mixture of experts, and the two side by side.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "inference/blocks/blocks.h"

namespace checkpoint::inference {
namespace {

// Chooses each token's experts. That happens on the host, which must then read their weights.

// Maps each expert that was chosen to the tokens that chose it.
using Routes = std::map<std::size_t, std::vector<kernels::Assignment>>;

class Router {
 public:
  Router(Workspace& workspace, const MixtureOfExperts& mixture);

  // Of experts with equal scores, the lowest number wins.
  Routes route(const Step& step, Grid in);

 private:
  using Chosen = std::vector<std::size_t>;

  void turn_into_scores(std::span<float> values) const;
  [[nodiscard]] Chosen best_experts(std::span<const float> scores) const;
  // Throws tensor.bad_value if the table names an expert that does not exist.
  [[nodiscard]] Chosen listed_experts(const Parameter& table, std::uint32_t token) const;
  void assign(std::uint32_t row, std::span<const float> scores, const Chosen& chosen,
              Routes& routes) const;

  Workspace& workspace_;
  const Routing& routing_;
  std::size_t experts_;
  LoadedLinear linear_;
  std::vector<float> bias_;
  std::vector<float> expert_scales_;
};

// The positions of the `count` highest values.
std::vector<std::size_t> highest(std::span<const float> values, std::size_t count) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, order.size());
  std::ranges::partial_sort(order, order.begin() + static_cast<std::ptrdiff_t>(count), {},
                            [&](std::size_t i) { return std::pair(-values[i], i); });
  order.resize(count);
  return order;
}

void rule_out_weak_groups(std::span<float> scores, const Routing& routing) {
  const std::size_t size = scores.size() / routing.groups;
  std::vector<float> strengths(routing.groups);
  for (std::size_t group = 0; group < routing.groups; ++group) {
    const std::span<const float> members = scores.subspan(group * size, size);
    for (const std::size_t i : highest(members, 2)) strengths[group] += members[i];
  }
  const std::vector<std::size_t> kept = highest(strengths, routing.chosen_groups);
  for (std::size_t group = 0; group < routing.groups; ++group) {
    if (std::ranges::count(kept, group) == 0)
      std::ranges::fill(scores.subspan(group * size, size), -INFINITY);
  }
}

Router::Router(Workspace& workspace, const MixtureOfExperts& mixture)
    : workspace_(workspace),
      routing_(mixture.routing),
      experts_(mixture.experts.count),
      linear_(workspace.load(mixture.router)),
      bias_(routing_.bias ? workspace.read(*routing_.bias) : std::vector<float>(experts_, 0)),
      expert_scales_(routing_.expert_scales ? workspace.read(*routing_.expert_scales)
                                            : std::vector<float>(experts_, 1)) {}

void Router::turn_into_scores(std::span<float> values) const {
  for (float& value : values) value *= routing_.input_scale;
  if (routing_.scoring == Scoring::kSigmoid) {
    for (float& value : values) value = 1 / (1 + std::exp(-value));
  } else if (routing_.scoring == Scoring::kRootOfSoftplus) {
    for (float& value : values) value = std::sqrt(value > 20 ? value : std::log1p(std::exp(value)));
  } else {
    const float best = std::ranges::max(values);
    for (float& value : values) value = std::exp(value - best);
    const float total = std::accumulate(values.begin(), values.end(), 0.0F);
    for (float& value : values) value /= total;
  }
}

Router::Chosen Router::best_experts(std::span<const float> scores) const {
  std::vector<float> swayed(experts_);
  std::ranges::transform(scores, bias_, swayed.begin(), std::plus());
  if (routing_.groups > 1) rule_out_weak_groups(swayed, routing_);
  return highest(swayed, routing_.experts_per_token);
}

Router::Chosen Router::listed_experts(const Parameter& table, std::uint32_t token) const {
  Chosen chosen;
  for (const std::int64_t expert : workspace_.store().integer_row(table.name, token)) {
    if (expert < 0 || std::cmp_greater_equal(expert, experts_)) {
      fail(code::kTensorBadValue,
           {.message = fmt::format("{} sends token {} to expert {}, but there are only {}",
                                   table.name, token, expert, experts_),
            .files = {workspace_.store().file_of(table.name)},
            .fix = "check the download with ft-verify, and convert it again"});
    }
    chosen.push_back(static_cast<std::size_t>(expert));
  }
  return chosen;
}

void Router::assign(std::uint32_t row, std::span<const float> scores, const Chosen& chosen,
                    Routes& routes) const {
  float total = 1e-20F;  // all scores may have underflowed
  for (const std::size_t expert : chosen) total += scores[expert];
  const float factor = routing_.weight_scale / (routing_.renormalize ? total : 1);
  for (const std::size_t expert : chosen) {
    // A table may list an expert twice for a token.
    std::vector<kernels::Assignment>& assignments = routes[expert];
    if (assignments.empty() || assignments.back().token != row) assignments.push_back({row});
    assignments.back().weight += factor * scores[expert] * expert_scales_[expert];
  }
}

Routes Router::route(const Step& step, Grid in) {
  std::vector<float> all =
      workspace_.download(workspace_.apply(linear_, step.tokens, in), step.tokens * experts_);
  Routes routes;
  std::uint32_t row = 0;
  const std::optional<Parameter>& table = routing_.experts_by_token;
  for (const std::span<const std::uint32_t> history : step.histories()) {
    const std::span<float> scores = std::span(all).subspan(row * experts_, experts_);
    turn_into_scores(scores);
    assign(row++, scores, table ? listed_experts(*table, history.back()) : best_experts(scores),
           routes);
  }
  return routes;
}

struct LoadedMlp {
  LoadedLinear gate_up;
  std::optional<LoadedLinear> up;
  LoadedLinear down;
  Activation activation;
  bool is_interleaved = false;  // the rows of gate and up alternate

  Grid apply(Workspace& workspace, std::size_t tokens, Grid in) const {
    const std::size_t width = down.weight.matrix.form.columns;
    const Grid gates = workspace.apply(gate_up, tokens, in);
    const Grid ups =
        up ? workspace.apply(*up, tokens, in) : gates.from_value(is_interleaved ? 1 : width);
    const Grid inner = is_interleaved ? workspace.scratch(tokens, width) : ups;
    workspace.run(kernels::Activate{{tokens, 1, width},
                                    gates,
                                    ups,
                                    inner,
                                    activation.slope,
                                    activation.cubic,
                                    activation.limit,
                                    activation.up_offset,
                                    is_interleaved});
    return workspace.apply(down, tokens, inner);
  }
};

LoadedMlp load_mlp(Workspace& workspace, const GatedMlp& mlp) {
  return {workspace.load(mlp.gate_up), workspace.load(mlp.up), workspace.load(mlp.down),
          mlp.activation};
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

class MixtureBlock final : public Block {
 public:
  MixtureBlock(ModelState& model, const MixtureOfExperts& mixture)
      : model_(model),
        workspace_(model.workspace),
        experts_(mixture.experts),
        router_(workspace_, mixture),
        gate_up_(workspace_.store().bank(experts_.gate_up_bank())),
        down_(workspace_.store().bank(experts_.down_bank())) {
    if (!mixture.shared) return;
    shared_mlp_ = load_mlp(workspace_, mixture.shared->mlp);
    shared_gate_ = workspace_.load(mixture.shared->gate);
  }

  Grid apply(const Step& step, Grid in) override { return apply(step, in, in); }

  Grid apply(const Step& step, Grid in, Grid router_input) {
    const Routes routes = router_.route(step, router_input);
    ExpertQueue queue(workspace_.store(), model_.queue_memory, start_reading(routes));
    const Grid out = apply_shared_expert(step.tokens, in);
    for (const auto& [expert, assignments] : routes) {
      const Workspace::Scope scope(workspace_);
      const Dims dims{assignments.size(), 1, experts_.hidden};
      const kernels::Assignment* list = workspace_.upload(assignments);
      const Grid inputs = workspace_.scratch(dims.tokens, dims.width);
      workspace_.run(kernels::Dispatch{dims, list, in, inputs, kernels::Direction::kGather});
      LoadedMlp mlp{.gate_up = load_expert(gate_up_, expert),
                    .down = load_expert(down_, expert),
                    .activation = experts_.activation,
                    .is_interleaved = experts_.storage == ExpertStorage::kBiasedMxfp4};
      if (is_queued(expert))
        mlp.gate_up.weight.matrix.storage = mlp.down.weight.matrix.storage = &queue.next();
      const Grid outputs = mlp.apply(workspace_, dims.tokens, inputs);
      workspace_.run(kernels::Dispatch{dims, list, out, outputs, kernels::Direction::kScatterAdd});
    }
    return out;
  }

 private:
  // An expert that comes up a second time is likely to again, so it goes through the page cache.
  bool is_queued(std::size_t expert) {
    return model_.expert_uses[{&experts_, expert}] == 1 &&
           gate_up_.first_expert.storage == &workspace_.store();
  }

  // Counts each expert's use. Returns the ranges of those that are to be queued.
  std::vector<std::vector<kernels::Range>> start_reading(const Routes& routes) {
    std::vector<std::vector<kernels::Range>> queued;
    for (const auto& [expert, assignments] : routes) {
      if (++model_.expert_uses[{&experts_, expert}] > 2) continue;
      std::vector<kernels::Range> ranges = gate_up_.expert(expert).matrix.ranges();
      std::ranges::copy(down_.expert(expert).matrix.ranges(), std::back_inserter(ranges));
      if (is_queued(expert)) {
        queued.push_back(std::move(ranges));
      } else {
        workspace_.prefetcher().expect_now(ranges);
      }
    }
    return queued;
  }

  // The bias is in scratch memory.
  LoadedLinear load_expert(const Bank& bank, std::size_t expert) {
    if (bank.biases.empty()) return {bank.expert(expert)};
    const std::vector<float> bias = workspace_.read_row(bank.biases, expert);
    return {bank.expert(expert), {workspace_.upload(bias, bias.size()).data}};
  }

  // Returns zeros if the layer has no shared expert.
  Grid apply_shared_expert(std::size_t tokens, Grid in) {
    const std::size_t hidden = experts_.hidden;
    if (!shared_mlp_) return workspace_.upload(std::vector<float>(tokens * hidden), hidden);
    const Grid out = shared_mlp_->apply(workspace_, tokens, in);
    if (shared_gate_) {
      workspace_.apply_gate({tokens, 1, hidden}, out, Gate::kSigmoid,
                            workspace_.apply(*shared_gate_, tokens, in),
                            kernels::GateScope::kPerGroup);
    }
    return out;
  }

  ModelState& model_;
  Workspace& workspace_;
  const Experts& experts_;
  Router router_;
  Bank gate_up_;
  Bank down_;
  std::optional<LoadedMlp> shared_mlp_;
  std::optional<LoadedLinear> shared_gate_;
};

class ParallelBlock final : public Block {
 public:
  ParallelBlock(ModelState& model, const ParallelExperts& block)
      : workspace_(model.workspace),
        hidden_(model.architecture.hidden),
        mlp_input_norm_(workspace_.load(block.mlp_input_norm)),
        mlp_(load_mlp(workspace_, block.mlp)),
        mlp_output_norm_(workspace_.load(block.mlp_output_norm)),
        router_norm_(workspace_.load(block.router_norm)),
        experts_input_norm_(workspace_.load(block.experts_input_norm)),
        mixture_(model, block.mixture),
        experts_output_norm_(workspace_.load(block.experts_output_norm)) {}

  Grid apply(const Step& step, Grid in) override {
    const auto normed = [&](const LoadedNorm& norm, Grid values) {
      return workspace_.normalized(norm, {step.tokens, 1, hidden_}, values);
    };
    const Grid dense =
        normed(mlp_output_norm_, mlp_.apply(workspace_, step.tokens, normed(mlp_input_norm_, in)));
    const Grid routed =
        mixture_.apply(step, normed(experts_input_norm_, in), normed(router_norm_, in));
    workspace_.add({step.tokens, 1, hidden_}, normed(experts_output_norm_, routed), dense);
    return dense;
  }

 private:
  Workspace& workspace_;
  std::size_t hidden_;
  LoadedNorm mlp_input_norm_;
  LoadedMlp mlp_;
  LoadedNorm mlp_output_norm_;
  LoadedNorm router_norm_;
  LoadedNorm experts_input_norm_;
  MixtureBlock mixture_;
  LoadedNorm experts_output_norm_;
};

}  // namespace

std::unique_ptr<Block> make_block(ModelState& model, const GatedMlp& mlp) {
  return std::make_unique<MlpBlock>(model.workspace, mlp);
}

std::unique_ptr<Block> make_block(ModelState& model, const MixtureOfExperts& mixture) {
  return std::make_unique<MixtureBlock>(model, mixture);
}

std::unique_ptr<Block> make_block(ModelState& model, const ParallelExperts& block) {
  return std::make_unique<ParallelBlock>(model, block);
}

}  // namespace checkpoint::inference
