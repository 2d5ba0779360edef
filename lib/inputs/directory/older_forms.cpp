#include "inputs/directory/older_forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/floats.h"
#include "base/regex.h"
#include "base/text.h"

namespace checkpoint {
namespace {

bool is_global_scale(std::string_view tensor) {
  return split(tensor, '#').front().ends_with("_global");
}

bool is_expert_weight(std::string_view tensor) {
  return tensor.find(".experts.") != std::string_view::npos;
}

// If every required tensor of a kind is missing, an older converter never wrote them. In that case
// removes them from `missing` and returns their number. Otherwise returns 0.
std::size_t extract_if_all_missing(const Schema& schema, std::vector<const TensorSpec*>& missing,
                                   bool (*is_of_kind)(const TensorSpec&)) {
  const auto is_required = [&](const TensorSpec& spec) {
    return !spec.optional && is_of_kind(spec);
  };
  const auto is_lost = [&](const TensorSpec* spec) { return is_required(*spec); };
  if (std::ranges::count_if(missing, is_lost) != std::ranges::count_if(schema.tensors, is_required))
    return 0;
  return std::erase_if(missing, is_lost);
}

}  // namespace

std::vector<FtwTensor> split_flat_banks(const std::vector<FtwTensor>& tensors,
                                        std::uint64_t layers) {
  std::vector<FtwTensor> split;
  for (const FtwTensor& tensor : tensors) {
    // One-dimensional banks, with a value for each expert, cover all layers in every version of the
    // format, so they are not split.
    const bool is_flat = tensor.kind == TensorKind::kBank && tensor.shape.size() > 1 &&
                         layers > 0 && tensor.name.find('#') == std::string::npos &&
                         tensor.shape[0] % layers == 0;
    for (std::uint64_t layer = 0; layer < (is_flat ? layers : 1); ++layer) {
      FtwTensor& entry = split.emplace_back(tensor);
      if (!is_flat) break;
      entry.name = bank_entry_name(tensor.name, layer);
      entry.shape[0] /= layers;
      entry.bytes /= layers;
      entry.offset += layer * entry.bytes;
    }
  }
  return split;
}

bool has_older_form(std::string_view tensor) {
  return is_global_scale(tensor) || is_expert_weight(tensor) || is_input_scale(tensor);
}

bool is_half_global_scale(const FtwTensor& entry) {
  return entry.dtype == DType::kF16 && is_global_scale(entry.name);
}

bool is_input_scale(std::string_view tensor) { return tensor.ends_with(".input_scale"); }

bool may_have_one_added(const Schema& schema, std::string_view tensor) {
  static const Regex kNorm(
      R"(model\.(layers\.\d+\.((input|post_attention)_layernorm|self_attn\.[qk]_norm)|norm)\.weight\z)",
      "");
  return schema.family == "qwen3_5" && kNorm.matches_start(tensor);
}

bool has_one_added(Bytes found, Bytes source, DType type) {
  if (type != DType::kBF16 && type != DType::kF16 && type != DType::kF32) return false;
  const int digits = type == DType::kBF16 ? 8 : (type == DType::kF16 ? 11 : 24);
  for (std::size_t i = 0; i < found.size() / byte_width(type); ++i) {
    const float sum = widen_one(type, source, i) + 1;
    const float most_rounding = std::ldexp(std::abs(sum), -digits);
    if (!(std::abs(widen_one(type, found, i) - sum) <= most_rounding)) return false;
  }
  return true;
}

Wording describe_old_norms(const Path& folder, std::string evidence, Fix repair) {
  return {
      .message = fmt::format(
          "{} was written by a FreeToken before 0.2.0, which added 1 to the norms' weights",
          folder),
      .details = {std::move(evidence),
                  "The current one adds it again, so it loads the directory and answers wrongly."},
      .fix = std::move(repair)};
}

OlderForms extract_older_forms(const Schema& schema, EntryDifferences& differences) {
  OlderForms forms;
  std::vector<std::string>& lines = forms.descriptions;
  const auto extract = [&](bool (*is_of_kind)(const TensorSpec&)) {
    return extract_if_all_missing(schema, differences.missing, is_of_kind);
  };
  if (differences.half_global_scales > 0) {
    lines.push_back(fmt::format("{} (*_global) stored as float16, but FreeToken reads float32",
                                counted(differences.half_global_scales, "NVFP4 scale")));
  }
  if (const auto count = extract([](const TensorSpec& spec) { return is_input_scale(spec.name); }))
    lines.push_back(
        fmt::format("no input_scale, of which the config declares {}", with_commas(count)));

  const auto is_expert = [](const auto& entry) { return is_expert_weight(entry.first); };
  forms.has_experts_as_weights =
      std::ranges::any_of(differences.unexpected, is_expert) &&
      extract([](const TensorSpec& spec) { return spec.kind == TensorKind::kBank; }) > 0;
  if (forms.has_experts_as_weights) {
    std::erase_if(differences.unexpected, is_expert);
    lines.emplace_back("routed experts stored as weights, but FreeToken reads them as banks");
  }
  return forms;
}

}  // namespace checkpoint
