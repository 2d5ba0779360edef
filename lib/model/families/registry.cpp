#include "model/families/registry.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/schema/architecture_tensors.h"

namespace checkpoint {

// clang-format off
namespace llama_like { Family llama(), mistral(), qwen2(), qwen3(), qwen3_moe(); }
namespace qwen3_5 { Family family(); }
namespace qwen4_exp { Family family(); }
namespace qwen3_vl { Family family(); }
namespace gemma4 { Family family(); }
namespace gpt_oss { Family family(); }
namespace muse_glimmer { Family family(); }
namespace flint { Family family(); }
namespace glm_moe_dsa { Family family(); }
namespace glm5_next { Family family(); }
namespace minimax_m2 { Family family(); }
namespace minimax_m3 { Family family(); }
namespace deepseek_v4 { Family family(); }
namespace deepseek_v41 { Family family(); }
// clang-format on

std::span<const Family> families() {
  static const std::vector<Family> kFamilies = {
      qwen4_exp::family(),   qwen3_5::family(),      llama_like::qwen3_moe(), llama_like::qwen3(),
      llama_like::qwen2(),   llama_like::llama(),    llama_like::mistral(),   qwen3_vl::family(),
      gemma4::family(),      gpt_oss::family(),      muse_glimmer::family(),  flint::family(),
      glm_moe_dsa::family(), glm5_next::family(),    minimax_m2::family(),    minimax_m3::family(),
      deepseek_v4::family(), deepseek_v41::family(),
  };
  return kFamilies;
}

namespace {

// The supported class that the config's unknown one seems to be under another name: FSDP puts its
// own before it, and a model saved without its head has its base class. Empty if there is none.
std::string_view wrapped_class(const ModelConfig& config) {
  for (const Family& family : families()) {
    if (std::ranges::count(family.model_types, config.model_type) == 0) continue;
    for (const std::string_view known : family.architectures) {
      const std::string stem(known.substr(0, known.find("For")));
      for (const std::string& name :
           {"FSDP" + std::string(known), std::string(known) + "WithValueHead", stem + "Model"}) {
        if (config.architecture == name) return known;
      }
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> classes_of_type(const ModelConfig& config) {
  std::vector<std::string> classes;
  for (const Family& family : families()) {
    if (std::ranges::count(family.model_types, config.model_type) > 0)
      classes.insert(classes.end(), family.architectures.begin(), family.architectures.end());
  }
  return classes;
}

const Family& family_of(const ModelConfig& config) {
  std::vector<std::string> names;
  for (const Family& family : families()) {
    if (std::ranges::count(family.architectures, config.architecture) > 0) return family;
    names.emplace_back(family.name);
  }
  if (const std::string_view known = wrapped_class(config); !known.empty()) {
    fail(code::kUnsupportedModel,
         {.message = fmt::format("{}: unsupported model {}, which is how a trainer names {}",
                                 config.root.file(), config.architecture, known),
          .files = {config.root.file()},
          .fix = fmt::format(R"(set "architectures" to ["{}"] in {})", known, config.root.file())});
  }
  if (const std::vector<std::string> classes = classes_of_type(config); !classes.empty()) {
    fail(code::kUnsupportedModel,
         {.message =
              fmt::format("{}: unsupported model {}", config.root.file(), config.architecture),
          .details = {fmt::format("FreeToken serves a {} model only as: {}", config.model_type,
                                  joined(classes))},
          .files = {config.root.file()},
          .fix = fmt::format(R"(if the model is one of those, correct "architectures" in {})",
                             config.root.file())});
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
  if (family.map_names != nullptr) family.map_names(builder);
  const auto architecture = std::make_shared<Architecture>(family.read_architecture(config));
  (family.add_decoder != nullptr ? family.add_decoder : add_decoder_tensors)(builder,
                                                                             *architecture);
  builder.set_architecture(architecture);
  if (family.describe_tensors != nullptr) family.describe_tensors(builder);
  return std::move(builder).finish(family.name);
}

}  // namespace checkpoint
