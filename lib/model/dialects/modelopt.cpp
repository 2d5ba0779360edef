// NVIDIA ModelOpt: one algorithm for all modules, or MIXED_PRECISION with one per listed module.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "model/dialects/dialect.h"
#include "model/dialects/module_set.h"

namespace checkpoint {
namespace {

Json ignore_list(const Json& settings) {
  return settings["ignore"].truthy() ? settings["ignore"] : settings["exclude_modules"];
}

std::string algorithm_of(const Json& entry) { return lowercase(entry["quant_algo"].text_or("")); }

// Whether the modules store scales for their activations. An export without them may still name its
// algorithm NVFP4; it can then be recognized only by config_groups that lack input_activations.
bool has_input_scales(const Json& settings) {
  if (const Json stated = settings["with_input_scale"]) return stated.flag_or(true);
  const Json groups = settings["config_groups"];
  if (algorithm_of(settings) != "nvfp4" || !groups.is_object() || !groups.truthy()) return true;
  return std::ranges::any_of(groups.members(), [](const Json& group) {
    return !group.is_object() || static_cast<bool>(group["input_activations"]);
  });
}

class ModelOpt : public Dialect {
 public:
  explicit ModelOpt(const Json& settings)
      : settings_(settings),
        ignored_(ignore_list(settings).texts()),
        input_scale_(has_input_scales(settings) ? "input_scale" : "") {
    if (algorithm_of(settings) != "mixed_precision") {
      uniform_ = scheme_for(settings);
      return;
    }
    for (const Json& entry : settings["quantized_layers"].members()) {
      listed_.insert_or_assign(std::string(entry.key()), entry);
    }
    if (listed_.empty()) {
      refuse_quantization(settings, "ModelOpt MIXED_PRECISION without quantized_layers");
    }
  }

  [[nodiscard]] std::string_view name() const override { return dialect::kModelOpt; }

  [[nodiscard]] Scheme scheme_of(std::string_view module) const override {
    if (ignored_.covers(module)) return {};
    for (; !module.empty(); module = parent_module(module)) {
      const auto entry = listed_.find(module);
      if (entry != listed_.end()) return scheme_for(entry->second);
    }
    return uniform_;
  }

 private:
  [[nodiscard]] Scheme scheme_for(const Json& entry) const {
    const std::string algorithm = algorithm_of(entry);
    const std::string packing = entry["weight_scale_encoding"].text_or("");
    if (!packing.empty() && (packing != "csf" || !algorithm.ends_with("nvfp4"))) {
      refuse_quantization(
          settings_,
          fmt::format(
              "scales packed as \"{}\", at {}; only NVFP4 scales packed as \"csf\" can be read",
              packing, entry.path()));
    }
    if (algorithm == "nvfp4" || algorithm == "w4a16_nvfp4") {
      return {.encoding = Encoding::kNvfp4,
              .scale = "weight_scale",
              .global_scale = "weight_scale_2",
              .input_scale = algorithm == "nvfp4" ? input_scale_ : "",
              .packed_scales = !packing.empty()};
    }
    if (algorithm == "fp8") {
      return {
          .encoding = Encoding::kFp8Tensor, .scale = "weight_scale", .input_scale = input_scale_};
    }
    if (algorithm == "fp8_per_channel_per_token") {
      return {.encoding = Encoding::kFp8Row, .scale = "weight_scale"};
    }
    if (algorithm == "fp8_pb_wo") {
      return {.encoding = Encoding::kFp8Block, .scale = "weight_scale_inv", .block = kFp8BlockEdge};
    }
    if (algorithm == "mxfp8") {
      return {.encoding = Encoding::kMxfp8,
              .scale = "weight_scale",
              .other_scale_name = "weight_scale_inv"};
    }
    refuse_quantization(settings_, fmt::format("the ModelOpt algorithm \"{}\", at {}",
                                               entry["quant_algo"].text_or(""), entry.path()));
  }

  Json settings_;
  ModuleSet ignored_;
  std::string_view input_scale_;
  Scheme uniform_;
  std::map<std::string, Json, std::less<>> listed_;
};

}  // namespace

std::unique_ptr<Dialect> make_modelopt(const ModelConfig& config) {
  return std::make_unique<ModelOpt>(config.quantization);
}

}  // namespace checkpoint
