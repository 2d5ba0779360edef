// llm-compressor's quant_method "compressed-tensors". A module gets the scheme of the first group
// whose targets match it, and is unquantized if none does or if the `ignore` list matches it.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/findings.h"
#include "base/regex.h"
#include "base/text.h"
#include "model/dialects/dialect.h"

namespace checkpoint {
namespace {

constexpr std::string_view kPatternPrefix = "re:";
constexpr std::string_view kEveryLinear = "Linear";

// A list of module names and "re:" patterns. Unlike in a ModuleSet, a name matches only that module
// and not the modules inside it.
class Selection {
 public:
  explicit Selection(const Json& list) {
    for (std::string& entry : list.texts()) {
      if (entry.starts_with(kPatternPrefix)) {
        patterns_.emplace_back(entry.substr(kPatternPrefix.size()), list.file());
      } else {
        names_.insert(std::move(entry));
      }
    }
  }

  [[nodiscard]] bool lists(std::string_view name) const { return names_.contains(name); }

  [[nodiscard]] bool has(std::string_view module, StepBudget& budget) const {
    return lists(module) || std::ranges::any_of(patterns_, [&](const Regex& pattern) {
             return pattern.matches_start(module, budget);
           });
  }

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<Regex> patterns_;
};

void refuse_other_classes(const Json& targets) {
  for (const std::string& target : targets.texts()) {
    const bool is_class = std::isupper(static_cast<unsigned char>(target[0])) != 0 &&
                          target.find('.') == std::string::npos;
    if (is_class && target != kEveryLinear) {
      refuse_quantization(targets, fmt::format("compressed-tensors on the class {}", target));
    }
  }
}

// A rotation of the weights alone, as SpinQuant's R1 and R2 are, is part of their stored values.
// Any other must be applied to the activations, and the engine does not read this key.
void refuse_run_time_transforms(const Json& transforms) {
  for (const Json& group : transforms["config_groups"].members()) {
    for (const Json& step : group["apply"].elements()) {
      const std::string location = step["location"].text();
      if (location == "weight_input" || location == "weight_output") continue;
      fail(code::kUnsupportedQuantization,
           {.message = fmt::format("{}: unsupported quantization: {} rotates activations at run "
                                   "time, which FreeToken does not do",
                                   group.file(), group.path()),
            .details = {"The weights are rotated to match, so without it the model talks nonsense. "
                        "The download is not damaged."},
            .files = {group.file()},
            .fix = "use a release that was quantized without such a rotation"});
    }
  }
}

Scheme scheme_of_group(const Json& group) {
  const Json weights = group["weights"];
  const Json activations = group["input_activations"];
  const Json dynamic = activations["dynamic"];
  const std::string form =
      fmt::format("{}{} by {}", lowercase(weights["type"].text_or("")),
                  weights["num_bits"].integer_or(0), lowercase(weights["strategy"].text_or("")));
  if (form == "float4 by tensor_group" && weights["group_size"].integer_or(0) == kNvfp4Group) {
    const bool scaled_input = dynamic.is_text() && dynamic.text() == "local";
    return {.encoding = Encoding::kNvfp4,
            .codes = "weight_packed",
            .scale = "weight_scale",
            .global_scale = "weight_global_scale",
            .input_scale = scaled_input ? "input_global_scale" : "",
            .globals = ScaleStorage::kReciprocal};
  }
  if (form == "float8 by tensor") {
    return {.encoding = Encoding::kFp8Tensor,
            .scale = "weight_scale",
            .input_scale = activations && !dynamic.truthy() ? "input_scale" : ""};
  }
  if (form == "float8 by channel") return {.encoding = Encoding::kFp8Row, .scale = "weight_scale"};
  if (form == "float8 by block") {
    const std::vector<Json> edges = weights["block_structure"].elements();
    if (edges.size() == 2 && edges[0].integer() == kFp8BlockEdge &&
        edges[1].integer() == kFp8BlockEdge) {
      return {.encoding = Encoding::kFp8Block, .scale = "weight_scale", .block = kFp8BlockEdge};
    }
  }
  refuse_quantization(group,
                      fmt::format("compressed-tensors {}, as {} has it", form, group.path()));
}

class CompressedTensors : public Dialect {
 public:
  explicit CompressedTensors(const Json& settings) : ignored_(settings["ignore"]) {
    refuse_run_time_transforms(settings["transform_config"]);
    for (const Json& group : settings["config_groups"].members()) {
      refuse_other_classes(group["targets"]);
      groups_.push_back({Selection(group["targets"]), scheme_of_group(group)});
    }
  }

  [[nodiscard]] std::string_view name() const override { return dialect::kCompressedTensors; }

  [[nodiscard]] Scheme scheme_of(std::string_view module) const override {
    const auto group = std::ranges::find_if(groups_, [&](const Group& candidate) {
      return candidate.targets.has(module, budget_) || candidate.targets.lists(kEveryLinear);
    });
    return group == groups_.end() || ignored_.has(module, budget_) ? Scheme() : group->scheme;
  }

 private:
  struct Group {
    Selection targets;
    Scheme scheme;
  };

  Selection ignored_;
  std::vector<Group> groups_;
  mutable StepBudget budget_;
};

}  // namespace

std::unique_ptr<Dialect> make_compressed_tensors(const ModelConfig& config) {
  return std::make_unique<CompressedTensors>(config.quantization);
}

}  // namespace checkpoint
