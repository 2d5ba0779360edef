#include "inputs/download/adapters.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/safetensors/scan.h"
#include "formats/safetensors/weight_map.h"

namespace checkpoint {
namespace {

constexpr std::string_view kAdapterSettings = "adapter_config.json";

constexpr const char* kMergeAdvice =
    "merge it with PEFT's merge_and_unload(), and convert the result; docs/guides/convert.md has "
    "the recipe";

bool is_adapter_file(const ListedFile& file) { return file.name.starts_with("adapter_model."); }

bool has_adapter(const Listing& listing) {
  return listing.has_file(kAdapterSettings) && std::ranges::any_of(listing.files, is_adapter_file);
}

// A trainer saves one in each of its checkpoint-N folders.
void refuse_folder_of_adapters(const Listing& listing) {
  std::vector<std::string> folders;
  for (const ListedFile& file : listing.files) {
    if (base_name(file.name) == kAdapterSettings && !is_in_root(file.name))
      folders.push_back(parent_of(file.name));
  }
  if (folders.empty() || listing.has_file(kConfigName)) return;
  fail(code::kSaveAdapter,
       {.message = fmt::format(
            "{} is a trainer's folder of LoRA or other adapters, and holds no model: {}",
            listing.folder, abridged(folders)),
        .details =
            {"FreeToken applies no adapters, so one must be merged into its base model first."},
        .files = folders,
        .fix = fmt::format("choose one, {}", kMergeAdvice)});
}

}  // namespace

void refuse_lone_adapter(const Listing& listing) {
  const auto is_of_model = [](const ListedFile& file) {
    return is_in_root(file.name) && !is_adapter_file(file) &&
           (is_safetensors_name(file.name) || file.name == kWeightMapName);
  };
  if (std::ranges::any_of(listing.files, is_of_model)) return;
  if (!has_adapter(listing)) return refuse_folder_of_adapters(listing);
  fail(code::kSaveAdapter,
       {.message = fmt::format("{} holds a LoRA or other adapter, and not the model that it adapts",
                               listing.folder),
        .details =
            {"FreeToken applies no adapters, so it must be merged into its base model first."},
        .files = {std::string(kAdapterSettings)},
        .fix = kMergeAdvice});
}

std::optional<Failure> find_unmerged_adapter(const Download& download) {
  const std::vector<TensorFault>& problems = download.binding.problems;
  const auto found = std::ranges::find_if(problems, [](const TensorFault& problem) {
    return problem.kind == TensorFault::Kind::kUnexpected &&
           (problem.tensor.find(".lora_") != std::string::npos ||
            problem.tensor.find(".base_layer.") != std::string::npos);
  });
  if (found == problems.end()) return std::nullopt;
  return Failure(
      code::kSaveAdapter,
      {.message = fmt::format("the model under {} was saved with its LoRA adapter not merged",
                              download.folder()),
       .details = {"It has tensors such as " + found->tensor},
       .files = {found->file},
       .fix =
           "in the training script, save what model.merge_and_unload() returns, and convert that"});
}

void warn_of_adapter_beside(const Download& download, Report& report) {
  if (!has_adapter(download.listing)) return;
  add(report, code::kSaveAdapter,
      {.message = fmt::format("an adapter lies beside the model under {}, and is not applied",
                              download.folder()),
       .details = {fmt::format("Unless the weights have it merged in already, this is only the "
                               "base model. To apply it, {}.",
                               kMergeAdvice)},
       .files = {std::string(kAdapterSettings)}})
      .severity = Severity::kWarning;
}

}  // namespace checkpoint
