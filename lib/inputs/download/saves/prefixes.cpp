#include "inputs/download/saves/prefixes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace checkpoint {
namespace {

constexpr std::size_t kMostRenames = 6;
constexpr std::size_t kMostTriedNames = 16;
constexpr auto kWrapperModules = std::to_array<std::string_view>(
    {"._fsdp_wrapped_module.", "._checkpoint_wrapped_module.", "._orig_mod."});

// The length of the longest ending that both share, in whole dotted parts.
std::size_t shared_ending(std::string_view one, std::string_view other) {
  const auto [in_one, in_other] =
      std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend());
  const auto length = static_cast<std::size_t>(in_one - one.rbegin());
  if ((in_one == one.rend() || *in_one == '.') && (in_other == other.rend() || *in_other == '.'))
    return length;
  const std::size_t dot = one.find('.', one.size() - length);
  return dot == std::string_view::npos ? 0 : one.size() - dot - 1;
}

bool has_number(std::string_view prefix) {
  return std::ranges::any_of(split(prefix, '.'),
                             [](std::string_view part) { return parse_number(part).has_value(); });
}

// The rule that turns the most similar unused name into `wanted`.
std::optional<std::string> rule_towards(std::string_view wanted, const Catalog& catalog,
                                        const Binding& binding) {
  std::string_view best;
  std::size_t longest = 0;
  for (const StoredTensor& tensor : catalog.tensors()) {
    const std::size_t length =
        binding.is_used[tensor.number] ? 0 : shared_ending(wanted, tensor.name);
    if (length > longest) std::tie(best, longest) = std::pair(tensor.name, length);
  }
  const std::string_view from = best.substr(0, best.size() - longest);
  const std::string_view to = wanted.substr(0, wanted.size() - longest);
  const bool shares_module = wanted.substr(to.size()).find('.') != std::string_view::npos;
  if (!shares_module || has_number(from) || has_number(to) ||
      from.find('=') != std::string_view::npos)
    return std::nullopt;
  return fmt::format("{}={}", from, to);
}

class RenameSearch {
 public:
  explicit RenameSearch(const Download& download) : download_(download) {}

  Renames run() && {
    for (const std::string_view wrapper : kWrapperModules) {
      const auto has_it = [&](const StoredTensor& tensor) {
        return tensor.name.find(wrapper) != std::string_view::npos;
      };
      if (std::ranges::any_of(download_.catalog.tensors(), has_it))
        try_rule(fmt::format("{}=.", wrapper), /*must_help=*/false);
    }
    while (rules_.size() < kMostRenames && add_next_rule()) {
    }
    return 2 * binding().problems.size() < download_.binding.problems.size() ? rules_ : Renames();
  }

 private:
  [[nodiscard]] const Catalog& catalog() const {
    return rules_.empty() ? download_.catalog : catalog_;
  }
  [[nodiscard]] const Binding& binding() const {
    return rules_.empty() ? download_.binding : binding_;
  }

  bool try_rule(const std::string& rule, bool must_help) {
    Catalog renamed;
    if (input_fault([&] { renamed = catalog().renamed({rule}); })) return false;
    Binding next = bind_tensors(*download_.schema, renamed);
    if (must_help && next.used <= binding().used) return false;
    catalog_ = std::move(renamed);
    binding_ = std::move(next);
    rules_.push_back(rule);
    return true;
  }

  bool add_next_rule() {
    std::vector<std::string> wanted;
    std::vector<std::string> missing;
    for (const TensorFault& problem : binding().problems) {
      if (problem.kind == TensorFault::Kind::kMissing) missing.push_back(problem.tensor);
    }
    const std::size_t count = std::min(missing.size(), kMostTriedNames);
    for (std::size_t i = 0; i < count; ++i) wanted.push_back(missing[i * missing.size() / count]);
    // A tied head is never missed, but may be stored, and left behind by the rules so far.
    if (download_.schema->tied_head) wanted.push_back(download_.schema->tied_head->source_head);
    std::set<std::string> tried;
    return std::ranges::any_of(wanted, [&](const std::string& name) {
      const std::optional<std::string> rule = rule_towards(name, catalog(), binding());
      return rule && tried.insert(*rule).second && try_rule(*rule, /*must_help=*/true);
    });
  }

  const Download& download_;
  Renames rules_;
  Catalog catalog_;  // both as `rules_` leave them
  Binding binding_;
};

}  // namespace

Renames find_renames(const Download& download) { return RenameSearch(download).run(); }

}  // namespace checkpoint
