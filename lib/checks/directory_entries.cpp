#include "checks/directory_entries.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "inputs/directory/older_forms.h"

namespace checkpoint {
namespace {

// The engine casts a weight to the type that it needs, so any float type will do for a float
// weight. It reads banks without a cast, so their type must match exactly.
bool has_right_type(const TensorSpec& spec, DType type) {
  const bool is_float_weight =
      spec.kind == TensorKind::kWeight && kFloats.contains(spec.types.first());
  return spec.types.contains(type) || (is_float_weight && kFloats.contains(type));
}

class EntryComparison {
 public:
  EntryComparison(const FtwIndex& index, const Schema& schema)
      : index_(index),
        schema_(schema),
        entries_(split_flat_banks(index.tensors, schema.bank_formats.size())) {
    for (const FtwTensor& entry : entries_) differences_.unexpected[entry.name] = &entry;
    result_.has_flat_banks = entries_ != index.tensors;
    result_.has_tiled_banks = index.has_tiled_banks();
  }

  EntryCheck run() && {
    for (const TensorSpec& spec : schema_.tensors) compare(spec);
    drop_tolerated();
    if (lacks_tower(index_, schema_))
      std::erase_if(differences_.missing,
                    [](const TensorSpec* spec) { return spec->part == Part::kVision; });
    const OlderForms older = extract_older_forms(schema_, differences_);
    result_.outdated = older.descriptions;
    for (const TensorSpec* spec : differences_.missing) {
      result_.problems.push_back(
          {TensorFault::Kind::kMissing, spec->name, "", "expected " + describe(spec->shape)});
    }
    for (const auto& [name, entry] : differences_.unexpected) {
      result_.problems.push_back({TensorFault::Kind::kUnexpected, entry->name, "",
                                  "found " + describe(entry->dtype, entry->shape)});
    }
    if (!older.has_experts_as_weights && !result_.has_tiled_banks) check_bank_formats();
    return std::move(result_);
  }

 private:
  void compare(const TensorSpec& spec) {
    if (result_.has_tiled_banks && spec.kind == TensorKind::kBank) {
      // Their shapes are a GPU library's, but each layer must still have its codes and scales.
      if (!is_global_scale_bank(spec.name) && !differences_.unexpected.contains(spec.name))
        differences_.missing.push_back(&spec);
      return;
    }
    const auto claimed = differences_.unexpected.extract(spec.name);
    if (claimed.empty()) {
      if (!spec.optional) differences_.missing.push_back(&spec);
      return;
    }
    const FtwTensor& entry = *claimed.mapped();
    if (is_half_global_scale(entry)) {
      ++differences_.half_global_scales;
    } else if (!is_usable_as(entry, spec)) {
      const auto as = [&](TensorKind kind) {
        return entry.kind == spec.kind ? "" : fmt::format(" as {}", kind_name(kind));
      };
      result_.problems.push_back(
          {TensorFault::Kind::kShape, entry.name, "",
           fmt::format("expected {} {}{}, found {}{}", spec.types.describe(), describe(spec.shape),
                       as(spec.kind), describe(entry.dtype, entry.shape), as(entry.kind))});
    }
  }

  // Removes the unexpected entries that the engine's loader ignores, and tiled banks, which cannot
  // be checked.
  void drop_tolerated() {
    const bool builds_tower =
        std::ranges::count(schema_.tensors, Part::kVision, &TensorSpec::part) > 0;
    std::erase_if(differences_.unexpected, [&](const auto& item) {
      const FtwTensor& entry = *item.second;
      if (entry.kind == TensorKind::kBank) return result_.has_tiled_banks;
      return is_input_scale(entry.name) || (!builds_tower && entry.name.starts_with("visual."));
    });
  }

  void check_bank_formats() {
    const BankFormats wanted = schema_.banks();
    const BankFormats& found = index_.banks;
    const auto expect = [&](std::string_view key, const std::string& stated,
                            const std::string& right) {
      if (stated == right) return;
      result_.format_faults.push_back(fmt::format("{} is {}, but the config calls for {}", key,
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
  EntryDifferences differences_;
  EntryCheck result_;
};

}  // namespace

bool is_usable_as(const FtwTensor& entry, const TensorSpec& spec) {
  return !is_half_global_scale(entry) && entry.kind == spec.kind && entry.shape == spec.shape &&
         has_right_type(spec, entry.dtype);
}

bool lacks_tower(const FtwIndex& index, const Schema& schema) {
  std::set<std::string_view> tower;
  for (const TensorSpec& spec : schema.tensors) {
    if (spec.part == Part::kVision && !spec.optional) tower.insert(spec.name);
  }
  return !tower.empty() && std::ranges::none_of(index.tensors, [&](const FtwTensor& entry) {
    return tower.contains(entry.name);
  });
}

EntryCheck check_entries(const FtwIndex& index, const Schema& schema) {
  return EntryComparison(index, schema).run();
}

}  // namespace checkpoint
