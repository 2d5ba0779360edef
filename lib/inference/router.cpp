#include "inference/router.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace checkpoint::inference {
namespace {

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

}  // namespace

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

}  // namespace checkpoint::inference
