#include "inputs/download/saves/causes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/floats.h"
#include "base/text.h"
#include "inputs/download/saves/adapters.h"
#include "inputs/download/saves/prefixes.h"
#include "model/dialects/dialect.h"

namespace checkpoint {
namespace {

bool are_all_missing(const Download& download, bool (*is_of_kind)(std::string_view)) {
  const auto is_stored = [&](const StoredTensor& tensor) { return is_of_kind(tensor.name); };
  return std::ranges::all_of(download.binding.problems,
                             [&](const TensorFault& problem) {
                               return problem.kind == TensorFault::Kind::kMissing &&
                                      is_of_kind(problem.tensor);
                             }) &&
         std::ranges::none_of(download.catalog.tensors(), is_stored);
}

// DeepSpeed's ZeRO-3 leaves a parameter that another rank holds empty, and FSDP leaves it flat.
std::optional<Failure> find_ungathered_weights(const Download& download) {
  std::vector<std::string> names;
  std::set<std::string> files;
  for (const TensorFault& problem : download.binding.problems) {
    const StoredTensor* tensor = download.catalog.find(problem.tensor);
    if (problem.kind != TensorFault::Kind::kShape || (tensor->bytes > 0 && !problem.is_flattened))
      continue;
    names.push_back(problem.tensor);
    files.insert(problem.file);
  }
  if (names.empty()) return std::nullopt;
  return Failure(
      code::kSaveNotGathered,
      {.message = fmt::format("{} under {} {} empty or flat: the weights were not gathered from "
                              "all GPUs before saving",
                              counted(names.size(), "tensor"), download.folder(),
                              names.size() == 1 ? "is" : "are"),
       .details = {abridged(names, 3)},
       .files = {files.begin(), files.end()},
       .fix = "gather them from the trainer's own checkpoint, with DeepSpeed's zero_to_fp32.py or, "
              "for FSDP, accelerate merge-weights"});
}

std::optional<Failure> find_wrong_prefix(const Download& download, ConvertOptions run) {
  const Renames rules = find_renames(download);
  if (rules.empty()) return std::nullopt;
  Wording wording{
      .message = fmt::format("the tensors under {} have other prefixes than config.json calls for",
                             download.folder())};
  for (const TensorFault& problem : download.binding.problems) {
    const std::string renamed = apply_renames(rules, problem.tensor);
    if (problem.kind != TensorFault::Kind::kUnexpected || renamed == problem.tensor) continue;
    wording.details = {fmt::format("For example, {} should be {}.", problem.tensor, renamed)};
    break;
  }
  wording.details.emplace_back("The fix renames them on the way, and leaves the source as it is.");
  run.renames = download.renames;
  run.renames.insert(run.renames.end(), rules.begin(), rules.end());
  wording.fix = command::run(command::convert(run));
  return Failure(code::kSaveWrongPrefix, std::move(wording));
}

std::optional<Failure> find_absent_head(const Download& download) {
  const auto is_head = [](std::string_view name) { return name.ends_with("lm_head.weight"); };
  if (!are_all_missing(download, is_head)) return std::nullopt;
  const Json& read = download.schema->tie_flag;
  const ModelConfig& config = *download.config;
  Wording wording{.message = fmt::format("lm_head.weight is missing under {}, and {} is {}",
                                         download.folder(), read.path(), read.shown()),
                  .details = {"Either the model shares one matrix between its embedding and its "
                              "head, or it was saved without its head and must be saved again."},
                  .files = {std::string(kConfigName)},
                  .fix = "if its base model shares them, " +
                         download.advise_edit(
                             fmt::format("set {} to true in {}", read.path(), config.root.file()))};
  for (const Json& section : {config.root, config.text}) {
    const Json other = section["tie_word_embeddings"];
    if (!other.truthy() || other.path() == read.path()) continue;
    wording.details = {fmt::format(
        "{} is true, but for this model FreeToken reads the flag {}.", other.path(),
        read.path().find('.') == std::string::npos ? "at the top level" : "inside text_config")};
    wording.fix =
        download.advise_edit(fmt::format("set {} to true in {}", read.path(), config.root.file()));
  }
  return Failure(code::kTensorMissing, std::move(wording));
}

std::optional<Failure> find_absent_input_scales(const Download& download) {
  const auto is_scale = [](std::string_view name) {
    return name.ends_with(".input_scale") || name.ends_with(".input_global_scale");
  };
  if (!are_all_missing(download, is_scale)) return std::nullopt;
  const Json& settings = download.config->quantization;
  const std::string edit = download.schema->dialect == dialect::kModelOpt
                               ? fmt::format("add \"with_input_scale\": false to {} in {}",
                                             settings.path(), settings.file())
                               : fmt::format("set each input_activations under {} to null in {}",
                                             settings.path(), settings.file());
  return Failure(code::kQuantMismatch,
                 {.message = fmt::format(
                      "the config under {} declares scales for the activations, and none is stored",
                      download.folder()),
                  .details = {"Only the weights were quantized, or the model was not calibrated."},
                  .files = {settings.file()},
                  .fix = download.advise_edit(edit)});
}

// NVIDIA's releases of DeepSeek keep the original's fp8 config, and add keys that the engine
// ignores.
std::optional<Failure> find_requantized_experts(const Download& download) {
  const std::vector<TensorFault>& problems = download.binding.problems;
  const auto is_nvfp4_scale = [](const TensorFault& problem) {
    return problem.kind == TensorFault::Kind::kUnexpected &&
           problem.tensor.ends_with(".weight_scale_2") &&
           problem.tensor.find(".experts.") != std::string::npos;
  };
  if (download.schema->dialect != dialect::kFp8 || std::ranges::none_of(problems, is_nvfp4_scale))
    return std::nullopt;
  return Failure(
      code::kUnsupportedQuantization,
      {.message = fmt::format("{}: unsupported quantization: the experts are NVFP4, which "
                              "FreeToken does not read in a model whose quant_method is fp8",
                              download.folder()),
       .details = {"The download is not damaged."},
       .fix = "use the release that this one was quantized from"});
}

}  // namespace

std::optional<Failure> find_cause_in_save(const Download& download, const ConvertOptions& run) {
  if (auto cause = find_unmerged_adapter(download)) return cause;
  if (auto cause = find_requantized_experts(download)) return cause;
  if (auto cause = find_ungathered_weights(download)) return cause;
  if (auto cause = find_absent_head(download)) return cause;
  if (auto cause = find_absent_input_scales(download)) return cause;
  if (auto cause = find_left_over_quantization(download, code::kQuantMismatch)) return cause;
  return find_wrong_prefix(download, run);
}

std::optional<Failure> find_left_over_quantization(const Download& download, const Code& code) {
  if (!download.config || !download.config->quantization) return std::nullopt;
  ModelConfig plain = *download.config;
  plain.quantization = {};
  bool fits = false;
  input_fault([&] { fits = bind_tensors(make_schema(plain), download.catalog).complete; });
  if (!fits) return std::nullopt;
  const Json& settings = download.config->quantization;
  const bool is_sidecar = settings.file() != plain.root.file();
  return Failure(
      code, {.message = fmt::format("{}: {} is left over: no tensor is quantized", settings.file(),
                                    settings.path()),
             .details = {"Training on a quantized model, and then merging, leaves that behind."},
             .files = {settings.file()},
             .fix = is_sidecar && !download.remote
                        ? command::set_aside({settings.file()}).needing_consent()
                        : download.advise_edit(
                              fmt::format("remove {} from {}", settings.path(), settings.file()))});
}

std::optional<Failure> find_widened_table(const Download& download, const Census& table) {
  const auto is_other_float = [](const Slot& slot) {
    return slot.is_present() && kFloats.contains(slot.tensor->dtype) &&
           slot.tensor->dtype != DType::kBF16 && fits(slot.expected, *slot.tensor->shape);
  };
  if (!std::ranges::all_of(table.shards(), is_other_float)) return std::nullopt;
  return Failure(
      code::kPleMismatch,
      {.message = fmt::format(
           "the PLE table under {} was saved as {}, and FreeToken reads only BF16 or FP8",
           download.folder(), DTypeSet{table.shards().front().tensor->dtype}.describe()),
       .fix =
           "load the model with dtype=torch.bfloat16, save it to a new folder, and convert that"});
}

}  // namespace checkpoint
