#include "plan/problems.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "model/dialects/module_set.h"

namespace checkpoint {
namespace {

using Kind = TensorFault::Kind;
using Group = std::vector<const TensorFault*>;

struct Lines {
  std::vector<std::string> details;
  std::set<std::string> files;
  std::vector<Place> places;

  void add(std::string line, const Group& problems) {
    details.push_back(std::move(line));
    for (const TensorFault* problem : problems) {
      if (!problem->file.empty()) files.insert(problem->file);
      places.push_back({problem->file, problem->tensor});
    }
  }
};

// Whether the fault suggests that the module is stored in another quantization scheme: its weight
// has the wrong type, or it has an unexpected "weight_*" tensor such as a scale.
bool shows_another_scheme(const TensorFault* problem) {
  const std::string_view role = split(problem->tensor, '.').back();
  if (problem->kind == Kind::kType) return problem->declared && role == "weight";
  return problem->kind == Kind::kUnexpected && role.starts_with("weight_");
}

bool is_stored_in_other_scheme(const Group& module) {
  const auto has = [&](Kind kind) {
    return std::ranges::count(module, kind, &TensorFault::kind) > 0;
  };
  const auto is_quantized = [](const TensorFault* problem) {
    return problem->declared.value_or(Encoding::kPlain) != Encoding::kPlain;
  };
  const bool has_spare_weight = std::ranges::any_of(module, [](const TensorFault* problem) {
    return problem->kind == Kind::kUnexpected && problem->tensor.ends_with(".weight");
  });
  if (has_spare_weight) return has(Kind::kMissing) && std::ranges::any_of(module, is_quantized);
  return std::ranges::any_of(module, shows_another_scheme);
}

std::string describe_module(std::string_view name, const Group& module) {
  std::optional<Encoding> declared;
  std::vector<std::string> facts;
  for (const TensorFault* problem : module) {
    if (problem->declared) declared = problem->declared;
    const std::string_view role = split(problem->tensor, '.').back();
    if (problem->kind == Kind::kMissing) {
      facts.push_back(fmt::format("no {}", role));
    } else {
      facts.push_back(fmt::format("{}: {}", role, problem->detail));
    }
  }
  return fmt::format("{}: {}{}", name,
                     declared ? fmt::format("declared {}; ", describe(*declared)) : "",
                     joined(facts, "; "));
}

}  // namespace

void report_tensor_faults(Report& report, const Path& folder,
                          const std::vector<TensorFault>& problems, const FixMaker& fix) {
  std::map<std::string_view, Group> modules;
  for (const TensorFault& problem : problems)
    modules[parent_module(problem.tensor)].push_back(&problem);

  Lines schemes;
  std::map<Kind, Lines> others;
  for (const auto& [name, module] : modules) {
    if (is_stored_in_other_scheme(module)) {
      schemes.add(describe_module(name, module), module);
      continue;
    }
    for (const TensorFault* problem : module) {
      others[problem->kind == Kind::kType ? Kind::kShape : problem->kind].add(
          fmt::format("{}: {}", problem->tensor, problem->detail), {problem});
    }
  }

  // Set `suspect_config` if a wrong config.json could equally cause the fault. The fix then fetches
  // it too.
  const auto add_finding = [&](const Code& code, Lines& lines, std::string_view noun,
                               std::string_view complaint, bool suspect_config) {
    if (lines.details.empty()) return;
    std::vector<std::string> files(lines.files.begin(), lines.files.end());
    std::vector<std::string> to_mend = files;
    if (suspect_config) to_mend.insert(to_mend.begin(), "config.json");
    add(report, code,
        {fmt::format("{} under {}: {}", counted(lines.details.size(), noun), folder, complaint),
         std::move(lines.details), std::move(files), fix(to_mend), std::move(lines.places)});
  };
  add_finding(code::kQuantMismatch, schemes, "module", "not quantized as the config declares",
              /*suspect_config=*/true);
  add_finding(code::kTensorMissing, others[Kind::kMissing], "tensor",
              "missing, though config.json calls for it", /*suspect_config=*/false);
  add_finding(code::kTensorMismatch, others[Kind::kShape], "tensor",
              "not of the type and shape that config.json calls for", /*suspect_config=*/true);
  add_finding(code::kTensorUnexpected, others[Kind::kUnexpected], "tensor",
              "not part of the model that config.json describes", /*suspect_config=*/true);
  add_finding(code::kTensorDuplicate, others[Kind::kDuplicate], "tensor",
              "stored twice, with nothing to decide which counts", /*suspect_config=*/false);
}

}  // namespace checkpoint
