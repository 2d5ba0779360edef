#include "model/dense_fp8.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json_writer.h"
#include "base/text.h"
#include "model/dialects/declare_fp8.h"
#include "model/families/registry.h"

namespace checkpoint {
namespace {

constexpr std::string_view kQuantizationKey = "quantization_config";

[[noreturn]] void refuse(const ModelConfig& config, const std::string& reason) {
  fail(code::kUnsupportedQuantization,
       {.message = fmt::format("{}: --dense fp8 is unsupported: {}", config.root.file(), reason),
        .files = {config.root.file()},
        .fix = "leave out --dense fp8, or use the model's unquantized or NVFP4 release"});
}

// The object with `settings` as its quantization, where it had one or `must_declare` is set. It
// works on text, because a config may hold NaN or Infinity, which our JSON writer does not.
std::string redeclared(const Json& object, const Json& settings, bool must_declare,
                       std::size_t depth) {
  std::vector<std::string> lines;
  const auto add = [&](std::string_view key, const std::string& value) {
    lines.push_back(fmt::format("{:{}}{}: {}", "", 2 * depth + 2, to_text(JsonOut(key)), value));
  };
  for (const Json& member : object.members()) {
    if (member.key() == kQuantizationKey) continue;
    const bool is_text_config = depth == 0 && member.key() == "text_config" && member.is_object();
    add(member.key(), is_text_config ? redeclared(member, settings, /*must_declare=*/false, 1)
                                     : member.serialized(depth + 1));
  }
  if (must_declare || object[kQuantizationKey])
    add(kQuantizationKey, settings.serialized(depth + 1));
  return fmt::format("{{\n{}\n{:{}}}}", joined(lines, ",\n"), "", 2 * depth);
}

// A dialect has patterns and defaults, so a new declaration could reach further than was meant.
void require_only_rounded(const ModelConfig& config, const Schema& before, const Schema& after) {
  for (const auto& [module, encoding] : after.declared_modules) {
    const auto earlier = before.declared_modules.find(module);
    const Encoding expected = before.plain_projections.contains(module)  ? Encoding::kFp8Row
                              : earlier == before.declared_modules.end() ? Encoding::kPlain
                                                                         : earlier->second;
    if (encoding != expected)
      refuse(config, fmt::format("declaring it would change what the config says of {}", module));
  }
}

}  // namespace

std::optional<DenseFp8Model> with_dense_fp8(const ModelConfig& config, const Schema& schema,
                                            SchemaOptions options) {
  const Family& family = family_of(config);
  if (std::ranges::count(family.dialects, dialect::kModelOpt) == 0)
    refuse(config, fmt::format("FreeToken serves no {} with FP8 scales by row", family.name));
  if (schema.plain_projections.empty()) return std::nullopt;
  if (schema.dialect == dialect::kFp8 || schema.dialect == dialect::kMxfp4)
    refuse(config, fmt::format("the {} dialect cannot declare FP8 scales by row", schema.dialect));

  const std::string& file = config.root.file();
  const Json settings = Json::parse(declare_fp8_rows(config, schema), file);
  DenseFp8Model model{redeclared(config.root, settings, /*must_declare=*/true, 0) + "\n"};
  model.config = make_config(Json::parse(model.config_text, file), config.read_sidecar);
  options.modules_to_round = schema.plain_projections;
  model.schema = make_schema(model.config, options);
  require_only_rounded(config, schema, model.schema);
  return model;
}

}  // namespace checkpoint
