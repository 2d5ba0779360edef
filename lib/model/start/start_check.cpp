#include "model/start/start_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "commands/hub_address.h"
#include "model/families/registry.h"
#include "model/start/needs.h"

namespace checkpoint {
namespace {

Fix fix_for_missing(const StartFolder& folder, const std::string& name) {
  Fix command = folder.restore(name);
  if (!command.empty()) return command;
  const std::string& place = folder.listing.folder;
  return fmt::format("copy {} into {} from the release that this model was made from", name,
                     is_hub_address(place) ? "the converted directory" : place);
}

// The engine runs this module to read the config, even if transformers knows the model.
void require_config_module(const Json& reference, const StartFolder& folder) {
  const std::string text = reference.text();
  if (text.find("--") != std::string::npos) return;  // it lies in another repository on the Hub
  const std::vector<std::string_view> parts = split(text, '.');
  if (parts.size() != 2) reference.reject("a module and its class, such as \"settings.MyConfig\"");
  const std::string name = std::string(parts[0]) + ".py";
  if (folder.listing.has_file(name)) return;
  fail(code::kFileMissing,
       {.message = fmt::format("{} is missing under {}", name, folder.listing.folder),
        .details = {fmt::format("{}: {} is {}, so FreeToken runs that file to read the config.",
                                reference.file(), reference.path(), reference.shown())},
        .files = {name},
        .fix = fix_for_missing(folder, name)});
}

void require_own_model_type(const StartNeeds& needs, const Family& family) {
  const ModelConfig& config = needs.config;
  const Json type = config.root["model_type"];
  const bool fits = needs.loader == ConfigLoader::kPlainJson
                        ? family.takes_plain_json && type
                        : std::ranges::count(family.model_types, config.model_type) > 0;
  if (!fits) {
    type.reject(fmt::format("one that FreeToken reads for {}: {}", config.architecture,
                            joined({family.model_types.begin(), family.model_types.end()})));
  }
  if (needs.loader != ConfigLoader::kTransformers) return;
  // A class that has a text_config would ignore the keys at the top level.
  if (!config.root["text_config"] && class_declares(config.model_type, "text_config") &&
      !family.takes_flat_config) {
    type.reject(fmt::format("{}_text, since the config has no text_config", config.model_type));
  }
  // A class leaves a section that it does not declare as a dictionary, which the engine cannot use.
  for (const char* key : {"text_config", "vision_config"}) {
    const bool is_read = key == std::string_view("text_config") || config.is_wrapped();
    if (is_read && config.root[key] && !class_declares(config.model_type, key))
      type.reject(fmt::format("that of a whole model, since the config has a {}", key));
  }
}

// Transformers checks these lists in every config, whether or not the model uses them.
void require_layer_lists(const Json& section) {
  if (!section["num_hidden_layers"]) return;
  const std::uint64_t layers = section["num_hidden_layers"].integer();
  require_layer_kinds(
      section["layer_types"], layers,
      {"full_attention", "sliding_attention", "linear_attention", "indexed_attention",
       "chunked_attention", "window_attention", "compressed_sparse_attention",
       "heavily_compressed_attention", "deepseek_sparse_attention", "qwen_sparse_attention",
       "minimax_m3_sparse", "attention", "mamba", "conv", "moe", "hybrid", "hybrid_sliding"});
  require_layer_kinds(section["mlp_layer_types"], layers, {"dense", "sparse"});
}

// Unless --dtype says otherwise, the engine computes in the type that the config names.
void check_compute_type(StartNeeds& needs) {
  const ModelConfig& config = needs.config;
  Json used;
  for (const Json& section : {config.root, config.text}) {
    const Json type = section["dtype"].or_else(section["torch_dtype"]);
    const std::string name = type.text_or("bfloat16");
    const bool is_computable = name == "bfloat16" || name == "float16" || name == "float32";
    // Transformers looks up each section's type in torch, even if the engine then ignores it.
    const bool is_ignored = used && name.starts_with("float");
    if (!is_computable && !is_ignored) type.reject("bfloat16, float16 or float32");
    used = used.or_else(type);
  }
  if (needs.needs_16_bits && used.text_or("") == "float32") {
    needs.flags.push_back({{"--dtype", "bfloat16"},
                           fmt::format("{} is {}, in which this model's attention does not run",
                                       used.path(), used.shown())});
  }
}

void check_implied_tower(StartNeeds& needs, const StartFolder& folder) {
  if (!needs.implies_tower) return;
  const Json vision = needs.config.root["vision_config"];
  if (folder.has_tower) vision.reject("given, since the tensors include a vision tower");
  needs.flags.push_back({{"--text-model-only"},
                         fmt::format("vision_config is {}, so it assumes the usual vision tower of "
                                     "{}, and there is none among the tensors",
                                     vision.shown(), needs.config.architecture)});
}

void find_needs(StartNeeds& needs, const StartFolder& folder) {
  const ModelConfig& config = needs.config;
  const Family& family = family_of(config);
  needs.loader = loader_of(config);
  if (needs.loader == ConfigLoader::kOwnCode) {
    require_config_module(config.root["auto_map"]["AutoConfig"], folder);
  } else {
    require_own_model_type(needs, family);
  }
  if (needs.loader == ConfigLoader::kTransformers) check_declared_types(config);
  family.check_start(needs);
  if (needs.loader != ConfigLoader::kPlainJson && !needs.has_own_layer_lists) {
    require_layer_lists(config.text);
    require_layer_lists(config.root["vision_config"]);
  }
  require_positive(config.text, {"max_position_embeddings"});
  check_compute_type(needs);
  check_implied_tower(needs, folder);
}

void warn_of_flags(const StartNeeds& needs, Report& report) {
  if (needs.flags.empty()) return;
  std::vector<std::string>& flags = report.serve_flags;
  flags.clear();
  Wording wording{.files = {needs.config.root.file()}};
  for (const NeededFlag& needed : needs.flags) {
    flags.insert(flags.end(), needed.words.begin(), needed.words.end());
    wording.details.push_back(needed.reason + ".");
  }
  wording.message = fmt::format("{}: FreeToken serves this model rightly only with {}",
                                needs.config.root.file(), joined(flags, " "));
  wording.details.push_back(fmt::format("Add {} when you serve it.", joined(flags, " ")));
  add(report, code::kConfigNeedsFlag, std::move(wording));
}

void note_absent_tower(StartNeeds& needs, const StartFolder& folder, Report& report) {
  report.serve_flags.emplace_back("--text-model-only");
  std::erase_if(needs.files, [](const WantedFile& file) { return file.is_for_images; });
  add(report, code::kSaveNoTower,
      {.message = fmt::format("there is no vision tower under {}, though the config describes one",
                              folder.listing.folder),
       .details = {
           "Text-only fine-tunes are often saved so. Add --text-model-only when you serve it."}});
}

void warn_of_files(const StartNeeds& needs, const StartFolder& folder, Report& report) {
  for (const WantedFile& file : needs.files) {
    const auto is_there = [&](const std::string& name) { return folder.listing.has_file(name); };
    if (std::ranges::any_of(file.names, is_there)) continue;
    const auto restorable = std::ranges::find_if(
        file.names, [&](const std::string& name) { return !folder.restore(name).empty(); });
    const std::string& name = restorable == file.names.end() ? file.names.front() : *restorable;
    Wording wording{.message = fmt::format("{} is missing under {}", name, folder.listing.folder),
                    .details = {file.consequence},
                    .files = {name},
                    .fix = folder.restore(name)};
    // If the download never had the file, nothing is damaged, and there is only advice to give.
    if (wording.fix.empty())
      wording.details.push_back(
          fmt::format("If you need that, {}.", fix_for_missing(folder, name).text()));
    add(report, code::kFileMissing, std::move(wording)).severity = Severity::kWarning;
  }
}

}  // namespace

bool is_tower_tensor(std::string_view name) {
  return name.find("visual.") != std::string_view::npos ||
         name.find("vision_tower.") != std::string_view::npos;
}

void check_start(const ModelConfig& config, const StartFolder& folder, Report& report) {
  StartNeeds needs{config};
  if (const auto fault = input_fault([&] { find_needs(needs, folder); })) {
    add(report, *fault);
    return;
  }
  warn_of_flags(needs, report);
  if (folder.lacks_tower) note_absent_tower(needs, folder, report);
  warn_of_files(needs, folder, report);
}

}  // namespace checkpoint
