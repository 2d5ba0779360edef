#include "model/families/registry.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "model/schema/builder.h"

namespace checkpoint {

namespace family {
Family llama(), mistral(), qwen2(), qwen3(), qwen3_moe();
Family qwen3_5();
Family qwen4_exp();
Family qwen3_vl();
Family gemma4();
Family gpt_oss();
Family muse_glimmer();
Family flint();
Family glm_moe_dsa();
Family glm5_next();
Family minimax_m2();
Family minimax_m3();
Family deepseek_v4();
Family deepseek_v41();
}  // namespace family

std::span<const Family> families() {
  static const std::vector<Family> kFamilies = {
      family::qwen4_exp(),   family::qwen3_5(),      family::qwen3_moe(),    family::qwen3(),
      family::qwen2(),       family::llama(),        family::mistral(),      family::qwen3_vl(),
      family::gemma4(),      family::gpt_oss(),      family::muse_glimmer(), family::flint(),
      family::glm_moe_dsa(), family::glm5_next(),    family::minimax_m2(),   family::minimax_m3(),
      family::deepseek_v4(), family::deepseek_v41(),
  };
  return kFamilies;
}

const Family& family_of(const ModelConfig& config) {
  std::vector<std::string> names;
  for (const Family& family : families()) {
    if (std::ranges::count(family.architectures, config.architecture) > 0) return family;
    names.emplace_back(family.name);
  }
  fail(
      code::kUnsupportedModel,
      {.message = fmt::format("{}: unsupported model {}{}", config.root.file(), config.architecture,
                              config.model_type.empty() ? "" : " (" + config.model_type + ")"),
       .details = {"Supported families: " + joined(names)},
       .files = {config.root.file()},
       .fix = "if FreeToken serves this model, convert it with its own `ft checkpoint`"});
}

Schema make_schema(const ModelConfig& config, const SchemaOptions& options) {
  const Family& family = family_of(config);
  SchemaBuilder builder(config, options);
  if (std::ranges::count(family.dialects, builder.dialect_name()) == 0) {
    fail(code::kUnsupportedQuantization,
         {.message =
              fmt::format("{}: unsupported quantization: FreeToken serves no {} checkpoint of {}",
                          config.root.file(), builder.dialect_name(), family.name),
          .files = {config.root.file()},
          .fix = "use a release in one of these forms: " +
                 joined({family.dialects.begin(), family.dialects.end()})});
  }
  family.describe(builder);
  return std::move(builder).finish(family.name);
}

}  // namespace checkpoint
