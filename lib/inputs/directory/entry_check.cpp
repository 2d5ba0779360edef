#include "inputs/directory/entry_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "formats/ftw/placement.h"

namespace checkpoint {
namespace {

using Kind = TensorFault::Kind;

// The engine casts a weight to the type that it needs, which is harmless between number types.
// Banks are read as they are.
bool has_right_type(const TensorSpec& spec, DType type) {
  const bool numbers = spec.kind == TensorKind::kWeight && kFloats.contains(spec.types.first());
  return spec.types.contains(type) || (numbers && kFloats.contains(type));
}

bool is_nvfp4_global(std::string_view name) {
  return split(name, '#').front().ends_with("_global");
}

bool is_input_scale(std::string_view name) { return name.ends_with(".input_scale"); }

class Comparison {
 public:
  Comparison(const FtwIndex& index, const Schema& schema)
      : index_(index),
        schema_(schema),
        entries_(split_flat_banks(index.tensors, schema.bank_formats.size())) {
    for (const FtwTensor& entry : entries_) unclaimed_[entry.name] = &entry;
    contents_.has_flat_banks = entries_ != index.tensors;
    contents_.has_tiled_banks = index.banks.is_tiled();
  }

  Contents run() && {
    for (const TensorSpec& spec : schema_.tensors) compare(spec);
    drop_tolerated();
    const bool experts_as_weights = explain_old_forms();
    for (const TensorSpec* spec : missing_) {
      contents_.problems.push_back(
          {Kind::kMissing, spec->name, "", "expected " + describe(spec->shape)});
    }
    for (const auto& [name, entry] : unclaimed_) {
      contents_.problems.push_back(
          {Kind::kUnexpected, entry->name, "", "found " + describe(entry->dtype, entry->shape)});
    }
    if (!experts_as_weights && !contents_.has_tiled_banks) check_bank_formats();
    return std::move(contents_);
  }

 private:
  void compare(const TensorSpec& spec) {
    if (contents_.has_tiled_banks && spec.kind == TensorKind::kBank) return;
    const auto claimed = unclaimed_.extract(spec.name);
    if (claimed.empty()) {
      if (!spec.optional) missing_.push_back(&spec);
      return;
    }
    const FtwTensor& entry = *claimed.mapped();
    if (entry.dtype == DType::kF16 && is_nvfp4_global(entry.name)) {
      ++half_globals_;
    } else if (entry.kind != spec.kind || entry.shape != spec.shape ||
               !has_right_type(spec, entry.dtype)) {
      const auto as = [&](TensorKind kind) {
        return entry.kind == spec.kind ? "" : fmt::format(" as {}", kind_name(kind));
      };
      contents_.problems.push_back(
          {Kind::kShape, entry.name, "",
           fmt::format("expected {} {}{}, found {}{}", spec.types.describe(), describe(spec.shape),
                       as(spec.kind), describe(entry.dtype, entry.shape), as(entry.kind))});
    }
  }

  // What the engine's loader passes over.
  void drop_tolerated() {
    const bool builds_tower =
        std::ranges::count(schema_.tensors, Part::kVision, &TensorSpec::part) > 0;
    std::erase_if(unclaimed_, [&](const auto& item) {
      const FtwTensor& entry = *item.second;
      if (entry.kind == TensorKind::kBank) return contents_.has_tiled_banks;
      return is_input_scale(entry.name) || (!builds_tower && entry.name.starts_with("visual."));
    });
  }

  // If all of a kind are missing, they were never written. Takes them off the list.
  std::size_t take_if_all_missing(const std::function<bool(const TensorSpec&)>& is_of_kind) {
    const auto required = [&](const TensorSpec& spec) {
      return !spec.optional && is_of_kind(spec);
    };
    const auto is_lost = [&](const TensorSpec* spec) { return required(*spec); };
    if (std::ranges::count_if(missing_, is_lost) !=
        std::ranges::count_if(schema_.tensors, required))
      return 0;
    return std::erase_if(missing_, is_lost);
  }

  // Returns whether the experts are stored as weights.
  bool explain_old_forms() {
    std::vector<std::string>& outdated = contents_.outdated;
    if (half_globals_ > 0) {
      outdated.push_back(fmt::format("{} (*_global) stored as float16, where float32 is read",
                                     counted(half_globals_, "NVFP4 scale")));
    }
    if (const auto count = take_if_all_missing(
            [](const TensorSpec& spec) { return spec.part == Part::kVision; })) {
      outdated.push_back(
          fmt::format("no vision tower ({} missing), so it loads only with images disabled",
                      counted(count, "tensor")));
    }
    if (const auto count =
            take_if_all_missing([](const TensorSpec& spec) { return is_input_scale(spec.name); })) {
      outdated.push_back(
          fmt::format("no input_scale, of which the config declares {}", with_commas(count)));
    }
    const auto is_expert = [](const auto& item) {
      return item.first.find(".experts.") != std::string_view::npos;
    };
    if (std::ranges::none_of(unclaimed_, is_expert) ||
        take_if_all_missing(
            [](const TensorSpec& spec) { return spec.kind == TensorKind::kBank; }) == 0) {
      return false;
    }
    std::erase_if(unclaimed_, is_expert);
    outdated.emplace_back("routed experts stored as weights, where banks are read");
    return true;
  }

  void check_bank_formats() {
    const BankFormats wanted = schema_.banks();
    const BankFormats& found = index_.banks;
    const auto expect = [&](std::string_view key, const std::string& stated,
                            const std::string& right) {
      if (stated == right) return;
      contents_.format_faults.push_back(fmt::format("{} is {}, but the config calls for {}", key,
                                                    stated.empty() ? "null" : stated,
                                                    right.empty() ? "null" : right));
    };
    expect("quant_format", found.common, wanted.common);
    expect("layer_quant_formats", joined(found.per_layer), joined(wanted.per_layer));
    if (found.layers && wanted.layers) {
      expect("expert_bank_num_layers", std::to_string(*found.layers),
             std::to_string(*wanted.layers));
    }
  }

  const FtwIndex& index_;
  const Schema& schema_;
  std::vector<FtwTensor> entries_;
  std::map<std::string_view, const FtwTensor*> unclaimed_;
  std::vector<const TensorSpec*> missing_;
  std::size_t half_globals_ = 0;
  Contents contents_;
};

}  // namespace

Contents check_contents(const FtwIndex& index, const Schema& schema) {
  return Comparison(index, schema).run();
}

}  // namespace checkpoint
