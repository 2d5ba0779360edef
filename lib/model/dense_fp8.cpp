#include "model/dense_fp8.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/findings.h"
#include "base/json_writer.h"
#include "base/regex.h"
#include "base/text.h"
#include "model/dialects/dialect.h"
#include "model/families/registry.h"
#include "model/schema/schema.h"

namespace checkpoint {
namespace {

JsonOut editable(const Json& settings) {
  JsonOut copy =
      settings ? JsonOut::parse(settings.serialized(), nullptr, false) : JsonOut::object();
  if (!copy.is_object()) settings.reject("an object without NaN or Infinity");
  return copy;
}

// The schema asks only about a layer's first expert, which stands for all of them.
std::string with_all_experts(const std::string& module) {
  constexpr std::string_view kExperts = ".experts";
  const std::size_t at = module.find(std::string(kExperts) + ".");
  return at == std::string::npos ? module : module.substr(0, at + kExperts.size());
}

JsonOut modelopt_entry(const Scheme& scheme) {
  static const std::map<Encoding, std::string_view> kAlgorithms = {
      {Encoding::kFp8Tensor, "FP8"},
      {Encoding::kFp8Row, "FP8_PER_CHANNEL_PER_TOKEN"},
      {Encoding::kFp8Block, "FP8_PB_WO"},
      {Encoding::kMxfp8, "MXFP8"},
      {Encoding::kNvfp4, "NVFP4"}};
  JsonOut entry = {{"quant_algo", kAlgorithms.at(scheme.encoding)}};
  if (scheme.encoding == Encoding::kNvfp4 && scheme.input_scale.empty())
    entry["quant_algo"] = "W4A16_NVFP4";
  if (scheme.packed_scales) entry["weight_scale_encoding"] = "csf";
  return entry;
}

// MIXED_PRECISION lists every quantized module, so it needs no exceptions and no default group.
JsonOut in_modelopt(const ModelConfig& config, const Schema& schema) {
  const std::unique_ptr<Dialect> dialect = make_dialect(config);
  JsonOut layers = JsonOut::object();
  for (const auto& [module, encoding] : schema.declared_modules) {
    if (schema.plain_projections.contains(module)) {
      layers[module] = modelopt_entry({.encoding = Encoding::kFp8Row});
    } else if (encoding != Encoding::kPlain) {
      layers[with_all_experts(module)] = modelopt_entry(dialect->scheme_of(module));
    }
  }
  JsonOut settings = editable(config.quantization);
  for (const char* key : {"ignore", "exclude_modules", "config_groups", "weight_scale_encoding"})
    settings.erase(key);
  settings["quant_method"] = "modelopt";
  settings["quant_algo"] = "MIXED_PRECISION";
  settings["quantized_layers"] = std::move(layers);
  return settings;
}

// The modules of the download that have an unquantized matrix, the vision tower's included.
std::set<std::string> plain_modules(const Schema& schema) {
  constexpr std::string_view kWeight = ".weight";
  std::set<std::string> modules;
  for (const TensorSpec& spec : schema.tensors) {
    for (const Piece& piece : spec.recipes.back().front().pieces) {
      for (const Input& input : piece.inputs) {
        if (input.types.contains(DType::kBF16) && input.shape.size() == 2 &&
            input.name.ends_with(kWeight) && spec.kind == TensorKind::kWeight)
          modules.insert(input.name.substr(0, input.name.size() - kWeight.size()));
      }
    }
  }
  return modules;
}

// The ignore list beats every group. An entry that covers a rounded module is therefore replaced by
// the names of the other modules that it covers.
JsonOut narrowed_ignore_list(const Json& list, const Schema& schema) {
  const std::set<std::string> plain = plain_modules(schema);
  JsonOut narrowed = JsonOut::array();
  StepBudget budget;
  for (const std::string& entry : list.texts()) {
    std::optional<Regex> pattern;
    if (entry.starts_with("re:")) pattern.emplace(entry.substr(3), list.file());
    const auto covers = [&](const std::string& module) {
      return pattern ? pattern->matches_start(module, budget) : module == entry;
    };
    if (std::ranges::none_of(schema.plain_projections, covers)) {
      narrowed.push_back(entry);
      continue;
    }
    for (const std::string& module : plain) {
      if (covers(module) && !schema.plain_projections.contains(module)) narrowed.push_back(module);
    }
  }
  return narrowed;
}

// The first group that matches a module wins, so ours goes first. Its name also sorts first.
JsonOut in_compressed_tensors(const ModelConfig& config, const Schema& schema) {
  const auto fp8 = [](const char* strategy, bool is_dynamic) {
    return JsonOut{{"num_bits", 8},
                   {"type", "float"},
                   {"symmetric", true},
                   {"strategy", strategy},
                   {"dynamic", is_dynamic}};
  };
  JsonOut settings = editable(config.quantization);
  JsonOut groups = JsonOut::object();
  groups["dense_fp8"] = {{"targets", schema.plain_projections},
                         {"format", "float-quantized"},
                         {"weights", fp8("channel", false)},
                         {"input_activations", fp8("token", true)}};
  for (const auto& [name, group] : settings["config_groups"].items()) {
    groups[name] = group;
    if (settings.contains("format")) groups[name].emplace("format", JsonOut(settings["format"]));
  }
  settings["config_groups"] = std::move(groups);
  settings["format"] = "mixed-precision";
  settings["ignore"] = narrowed_ignore_list(config.quantization["ignore"], schema);
  return settings;
}

// The modules that the engine asks the served model's config about when it builds the draft head:
// those of a decoder layer, and the head's own.
std::set<std::string> draft_modules(const Schema& schema) {
  constexpr std::string_view kLayers = "layers.";
  std::set<std::string> modules = {"mtp.fc", "mtp.fc_embedding", "mtp.fc_hidden"};
  for (const auto& [module, encoding] : schema.declared_modules) {
    const std::size_t at = module.find(kLayers);
    const std::size_t dot = at == std::string::npos ? at : module.find('.', at + kLayers.size());
    const std::string inner = dot == std::string::npos ? "" : module.substr(dot);
    if (inner.starts_with(".self_attn.") || inner.starts_with(".mlp."))
      modules.insert("mtp.layers.0" + inner);
  }
  return modules;
}

// The head is not converted, so the new settings must say of it what the old ones do.
void redeclare_draft(const ModelConfig& config, const Schema& schema, JsonOut& settings) {
  const Json listed = config.quantization["quantized_layers"];
  for (const Json& entry : listed.is_object() ? listed.members() : std::vector<Json>()) {
    if (entry.key().starts_with("mtp") && settings.contains("quantized_layers"))
      settings["quantized_layers"][std::string(entry.key())] = editable(entry);
  }
  ModelConfig changed = config;
  changed.quantization = Json::parse(to_text(settings), config.root.file());
  const std::unique_ptr<Dialect> before = make_dialect(config);
  const std::unique_ptr<Dialect> after = make_dialect(changed);
  for (const std::string& module : draft_modules(schema)) {
    // An entry that we cannot read has been copied as it is.
    input_fault([&] {
      const Scheme scheme = before->scheme_of(module);
      if (scheme == after->scheme_of(module)) return;
      if (scheme.is_plain()) {
        settings["ignore"].push_back(module);
      } else {
        settings["quantized_layers"][with_all_experts(module)] = modelopt_entry(scheme);
      }
    });
  }
}

// Writes a quantization_config that also declares the modules that --dense fp8 rounds.
//
// Returns JSON text. It is in the config's own dialect, ModelOpt or compressed-tensors, and in
// ModelOpt's for an unquantized model.
std::string declare_fp8_rows(const ModelConfig& config, const Schema& schema) {
  JsonOut settings = schema.dialect == dialect::kCompressedTensors
                         ? in_compressed_tensors(config, schema)
                         : in_modelopt(config, schema);
  if (schema.keeps_draft && config.quantization) redeclare_draft(config, schema, settings);
  return to_text(settings);
}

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
