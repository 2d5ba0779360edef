// transformers' quant_method "fp8": every module is FP8 in square blocks, unless it is listed as an
// exception.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/dialects/dialect.h"
#include "model/dialects/module_set.h"

namespace checkpoint {
namespace {

Scheme block_scheme(const Json& settings) {
  Shape block;
  for (const Json& edge : settings["weight_block_size"].elements()) block.push_back(edge.integer());
  if (block.empty() || settings["weight_per_tensor"].truthy()) {
    refuse_quantization(settings, "fp8 with a scale per tensor instead of per block");
  }
  const bool powers_of_two = lowercase(settings["scale_fmt"].text_or("")) == "ue8m0";
  // The engine's kernel for small blocks reads only power-of-two scales.
  if (block != Shape{kFp8BlockEdge, kFp8BlockEdge} && !(powers_of_two && block == Shape{32, 32})) {
    refuse_quantization(settings, fmt::format("fp8 in blocks of {}", describe(block)));
  }
  return {.encoding = Encoding::kFp8Block,
          .scale = powers_of_two ? "scale" : "weight_scale_inv",
          .other_scale_name = powers_of_two ? "weight_scale_inv" : "",
          .block = block.front(),
          .power_of_two_scales = powers_of_two};
}

std::vector<std::string> skip_list(const Json& settings) {
  const Json list = settings["modules_to_not_convert"];
  return list.truthy() ? list.texts() : std::vector<std::string>{"lm_head"};
}

class BlockFp8 : public Dialect {
 public:
  explicit BlockFp8(const ModelConfig& config)
      : file_(config.quantization.file()),
        blocks_(block_scheme(config.quantization)),
        fragments_(skip_list(config.quantization)),
        skipped_(fragments_),
        ignored_layers_(config.quantization["ignored_layers"].texts()),
        per_tensor_(config.quantization["modules_to_convert"].texts()),
        fp4_experts_(lowercase(config.quantization["expert_dtype"]
                                   .or_else(config.root["expert_dtype"])
                                   .text_or("")) == "fp4") {
    for (std::string& fragment : fragments_) fragment += '.';
  }

  [[nodiscard]] std::string_view name() const override { return dialect::kFp8; }

  [[nodiscard]] Scheme scheme_of(std::string_view module) const override {
    if (per_tensor_.covers(module)) {
      return {.encoding = Encoding::kFp8Tensor, .scale = "weight_scale"};
    }
    const std::string dotted = std::string(module) + '.';
    const auto occurs = [&](std::string_view part) {
      return dotted.find(part) != std::string::npos;
    };
    if (skipped_.covers(module) || std::ranges::any_of(fragments_, occurs)) return {};
    if (fp4_experts_ && occurs(".experts."))
      return {.encoding = Encoding::kMxfp4, .scale = "scale"};
    return blocks_;
  }

  void require_understood(std::string_view module) const override {
    if (!ignored_layers_.covers(module) || scheme_of(module).is_plain()) return;
    fail(
        code::kUnsupportedQuantization,
        {.message = fmt::format("{}: unsupported quantization: only ignored_layers says that {} is "
                                "not FP8, and FreeToken does not read that list",
                                file_, module),
         .files = {file_},
         .fix = "in a copy of the config, give the same list as modules_to_not_convert"});
  }

 private:
  std::string file_;
  Scheme blocks_;
  // The entries of modules_to_not_convert, each with a dot appended. An entry also exempts any
  // module whose name contains it.
  std::vector<std::string> fragments_;
  ModuleSet skipped_;
  ModuleSet ignored_layers_;  // ignored_layers, a list that the engine does not read
  ModuleSet per_tensor_;
  bool fp4_experts_;
};

}  // namespace

std::unique_ptr<Dialect> make_block_fp8(const ModelConfig& config) {
  return std::make_unique<BlockFp8>(config);
}

}  // namespace checkpoint
