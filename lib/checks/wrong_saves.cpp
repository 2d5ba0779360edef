#include "checks/wrong_saves.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/floats.h"
#include "base/text.h"
#include "checks/resized_models.h"
#include "inputs/download/adapters.h"
#include "inputs/download/download.h"
#include "model/dialects/dialect.h"

namespace checkpoint {
namespace {

constexpr std::size_t kMostRenames = 6;
constexpr std::size_t kMostTriedNames = 16;
constexpr auto kWrapperModules = std::to_array<std::string_view>(
    {"._fsdp_wrapped_module.", "._checkpoint_wrapped_module.", "._orig_mod."});

// The length of the longest ending that both share, in whole dotted parts.
std::size_t shared_ending(std::string_view one, std::string_view other) {
  const auto [in_one, in_other] =
      std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend());
  const auto length = static_cast<std::size_t>(in_one - one.rbegin());
  if ((in_one == one.rend() || *in_one == '.') && (in_other == other.rend() || *in_other == '.'))
    return length;
  const std::size_t dot = one.find('.', one.size() - length);
  return dot == std::string_view::npos ? 0 : one.size() - dot - 1;
}

bool has_number(std::string_view prefix) {
  return std::ranges::any_of(split(prefix, '.'),
                             [](std::string_view part) { return parse_number(part).has_value(); });
}

// The rule that turns the most similar unused name into `wanted`.
std::optional<std::string> rule_towards(std::string_view wanted, const Catalog& catalog,
                                        const Binding& binding) {
  std::string_view best;
  std::size_t longest = 0;
  for (const StoredTensor& tensor : catalog.tensors()) {
    const std::size_t length =
        binding.is_used[tensor.number] ? 0 : shared_ending(wanted, tensor.name);
    if (length > longest) std::tie(best, longest) = std::pair(tensor.name, length);
  }
  const std::string_view from = best.substr(0, best.size() - longest);
  const std::string_view to = wanted.substr(0, wanted.size() - longest);
  const bool shares_module = wanted.substr(to.size()).find('.') != std::string_view::npos;
  if (!shares_module || has_number(from) || has_number(to) ||
      from.find('=') != std::string_view::npos)
    return std::nullopt;
  return fmt::format("{}={}", from, to);
}

class RenameSearch {
 public:
  explicit RenameSearch(const Download& download) : download_(download) {}

  Renames run() && {
    for (const std::string_view wrapper : kWrapperModules) {
      const auto has_it = [&](const StoredTensor& tensor) {
        return tensor.name.find(wrapper) != std::string_view::npos;
      };
      if (std::ranges::any_of(download_.catalog.tensors(), has_it))
        try_rule(fmt::format("{}=.", wrapper), /*must_help=*/false);
    }
    while (rules_.size() < kMostRenames && add_next_rule()) {
    }
    return 2 * binding().problems.size() < download_.binding.problems.size() ? rules_ : Renames();
  }

 private:
  [[nodiscard]] const Catalog& catalog() const {
    return rules_.empty() ? download_.catalog : catalog_;
  }
  [[nodiscard]] const Binding& binding() const {
    return rules_.empty() ? download_.binding : binding_;
  }

  bool try_rule(const std::string& rule, bool must_help) {
    Catalog renamed;
    if (input_fault([&] { renamed = catalog().renamed({rule}); })) return false;
    Binding next = bind_tensors(*download_.schema, renamed);
    if (must_help && next.used <= binding().used) return false;
    catalog_ = std::move(renamed);
    binding_ = std::move(next);
    rules_.push_back(rule);
    return true;
  }

  bool add_next_rule() {
    std::vector<std::string> wanted;
    std::vector<std::string> missing;
    for (const TensorFault& problem : binding().problems) {
      if (problem.kind == TensorFault::Kind::kMissing) missing.push_back(problem.tensor);
    }
    const std::size_t count = std::min(missing.size(), kMostTriedNames);
    for (std::size_t i = 0; i < count; ++i) wanted.push_back(missing[i * missing.size() / count]);
    // A tied head is never missed, but may be stored, and left behind by the rules so far.
    if (download_.schema->tied_head) wanted.push_back(download_.schema->tied_head->source_head);
    std::set<std::string> tried;
    return std::ranges::any_of(wanted, [&](const std::string& name) {
      const std::optional<std::string> rule = rule_towards(name, catalog(), binding());
      return rule && tried.insert(*rule).second && try_rule(*rule, /*must_help=*/true);
    });
  }

  const Download& download_;
  Renames rules_;
  Catalog catalog_;  // both as `rules_` leave them
  Binding binding_;
};

// Finds the renames that give a download's tensors the names that its config calls for. Wrappers
// such as DDP, torch.compile and FSDP add to the names, and exporters repeat or reorder their
// parts.
//
// Empty unless a few rules remove most of the binding's problems. No rule changes a number, since
// that would make one layer another.
Renames find_renames(const Download& download) { return RenameSearch(download).run(); }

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

// What MLX's converter does to a tensor, or empty if this one shows nothing of it.
std::string_view trace_of_mlx(const StoredTensor& tensor) {
  if (tensor.name.find(".switch_mlp.") != std::string_view::npos) return "MLX's stack of experts";
  if (tensor.name.ends_with(".biases")) return "MLX's own quantization";
  const Shape* shape = tensor.shape;
  const bool has_taps_first =
      shape != nullptr && shape->size() == 3 && (*shape)[1] > 1 && (*shape)[2] == 1;
  return has_taps_first && tensor.name.ends_with("conv1d.weight") ? "MLX's order of axes" : "";
}

// It comes before the search for renames: other names would not undo what MLX does to the values.
std::optional<Failure> find_mlx_conversion(const Download& download) {
  for (const TensorFault& problem : download.binding.problems) {
    const StoredTensor* tensor = download.catalog.find(problem.tensor);
    const std::string_view trace = tensor != nullptr ? trace_of_mlx(*tensor) : "";
    if (trace.empty()) continue;
    return Failure(
        code::kUnsupportedFormat,
        {.message = fmt::format("the model under {} was converted for MLX, which is unsupported",
                                download.folder()),
         .details = {fmt::format("{} has {}. It also changes names, and the norms of some "
                                 "families. The download is not damaged.",
                                 problem.tensor, trace)},
         .fix = "use the release that this one was converted from"});
  }
  return std::nullopt;
}

}  // namespace

std::optional<Failure> find_cause_in_save(const Download& download, const ConvertOptions& run) {
  if (auto cause = find_mlx_conversion(download)) return cause;
  if (auto cause = find_unmerged_adapter(download)) return cause;
  if (auto cause = find_requantized_experts(download)) return cause;
  if (auto cause = find_ungathered_weights(download)) return cause;
  if (auto cause = find_absent_head(download)) return cause;
  if (auto cause = find_absent_input_scales(download)) return cause;
  if (auto cause = find_left_over_quantization(download, code::kQuantMismatch)) return cause;
  if (auto cause = find_resized_model(download)) return cause;
  return find_wrong_prefix(download, run);
}

std::optional<Failure> find_left_over_quantization(const Download& download, const Code& code) {
  if (!download.config || !download.config->quantization) return std::nullopt;
  ModelConfig plain = *download.config;
  plain.quantization = {};
  bool fits = false;
  input_fault([&] {
    // Rotated weights stay so when they are dequantized.
    fits = !download.config->quantization["transform_config"].truthy() &&
           bind_tensors(make_schema(plain), download.catalog).complete;
  });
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
  const auto is_other_float = [](const CensusEntry& slot) {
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
