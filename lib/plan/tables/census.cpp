#include "plan/tables/census.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"

namespace checkpoint {
namespace {

std::optional<TableForm> form_of(DType type) {
  if (type == DType::kE4M3) return TableForm::kFp8;
  // A table in another float type is a BF16 table with the wrong type, and so needs no scale.
  if (kFloats.contains(type)) return TableForm::kBf16;
  if (type == DType::kU8) return TableForm::kNvfp4;
  return std::nullopt;
}

std::optional<TableForm> prevailing_form(const Catalog& catalog, const TableSpec& spec) {
  std::map<TableForm, std::size_t> votes;
  for (const StoredTensor& tensor : catalog.tensors()) {
    if (tensor.shape == nullptr || !tensor.name.ends_with(".weight")) continue;
    const std::optional<TableForm> form = form_of(tensor.dtype);
    if (form && is_table_tensor(tensor.name)) ++votes[*form];
  }
  if (!votes.empty()) {
    return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  }
  if (spec.declared_type == "nvfp4") return TableForm::kNvfp4;
  const std::optional<DType> declared = dtype_from_torch(spec.declared_type);
  return declared ? form_of(*declared) : std::nullopt;
}

void fill_slot(CensusEntry& slot, const Catalog& catalog, const StoredTensor& tensor) {
  const CatalogFile& file = catalog.file_of(tensor);
  if (!slot.file_name.empty()) {
    if (tensor.shape != nullptr) slot.duplicate_files.push_back(file.name);
    return;
  }
  slot.file_name = file.name;
  slot.in_faulty_file = file.fault && file.fault->code != code::kFileMissing;
  if (tensor.shape != nullptr) slot.tensor = &tensor;
}

// Splits "model-plefp8-00007.safetensors" into "model-plefp8-" and "00007".
std::pair<std::string, std::string> split_number(const std::string& file) {
  const std::string stem = without_extension(file);
  const std::size_t digits = stem.find_last_not_of("0123456789") + 1;
  return {stem.substr(0, digits), stem.substr(digits)};
}

// Published PLE tables come in numbered files that each hold the same number of shards, sorted by
// name as text (0, 1, 10, 100, ...). From that pattern, the files that are present show which file
// held each missing shard. If the files follow the pattern, sets each slot's file and returns true.
bool infer_files_from_name_order(Census& census) {
  std::vector<std::uint64_t> by_name(census.shards().size());
  std::iota(by_name.begin(), by_name.end(), 0);
  std::ranges::sort(by_name, {}, [](std::uint64_t shard) { return std::to_string(shard); });
  std::vector<CensusEntry*> slots;
  for (const std::uint64_t shard : by_name) slots.push_back(&census.slots[shard]);
  // A BF16 table need not have a scale, so none is inferred for it.
  if (!census.scale().optional || census.scale().tensor != nullptr)
    slots.push_back(&census.slots.back());

  std::map<std::string, std::size_t> held;
  std::size_t per_file = 0;
  for (const CensusEntry* slot : slots) {
    if (slot->tensor != nullptr) per_file = std::max(per_file, ++held[slot->file_name]);
  }
  if (per_file == 0) return false;
  const auto [stem, digits] = split_number(held.begin()->first);
  std::vector<std::string> predicted_files;
  for (std::size_t rank = 0; rank < slots.size(); ++rank) {
    predicted_files.push_back(fmt::format("{}{:0{}}.safetensors", stem, rank / per_file,
                                          digits.size() + (digits.empty() ? 1 : 0)));
    // Give up unless every existing file holds exactly the tensors that the pattern predicts.
    const bool is_there = slots[rank]->tensor != nullptr;
    if (is_there ? slots[rank]->file_name != predicted_files.back()
                 : held.contains(predicted_files.back()))
      return false;
  }
  for (std::size_t rank = 0; rank < slots.size(); ++rank) {
    if (slots[rank]->file_name.empty()) slots[rank]->file_name = predicted_files[rank];
  }
  return true;
}

}  // namespace

bool Census::is_complete() const {
  return std::ranges::all_of(
      slots, [](const CensusEntry& slot) { return slot.is_present() || !slot.is_required(); });
}

std::vector<const StoredTensor*> Census::present_tensors() const {
  std::vector<const StoredTensor*> present;
  for (const CensusEntry& slot : slots) {
    if (slot.is_present()) present.push_back(slot.tensor);
  }
  return present;
}

std::uint64_t Census::served_bytes() const {
  return table.bytes_in(served_form(form.value_or(TableForm::kFp8)));
}

std::span<const CensusEntry> Census::shards() const {
  return std::span(slots).first(spec().shards);
}

std::span<const CensusEntry> Census::shard_scales() const {
  return std::span(slots).first(slots.size() - 1).subspan(spec().shards);
}

std::vector<std::uint64_t> Census::missing_shards() const {
  std::vector<std::uint64_t> missing;
  for (std::uint64_t shard = 0; shard < spec().shards; ++shard) {
    if (slots[shard].is_missing()) missing.push_back(shard);
  }
  return missing;
}

Census take_census(const Catalog& catalog, const SideTable& table,
                   const std::vector<std::string>& recorded_files) {
  Census census{.table = table, .uncertain = catalog.may_hide_tensors()};
  if (table.ple) census.form = prevailing_form(catalog, *table.ple);
  for (Input& input : table.tensors_in(census.form.value_or(TableForm::kFp8)))
    census.slots.push_back({std::move(input)});
  if (census.form == TableForm::kBf16) census.slots.back().optional = true;

  std::map<std::string, CensusEntry*> slots;
  for (CensusEntry& slot : census.slots) slots[lookup_key(slot.expected.name)] = &slot;
  const auto place = [&](const StoredTensor& tensor) {
    if (is_table_tensor(tensor.name) != table.ple.has_value()) return;
    if (const auto slot = slots.find(lookup_key(tensor.name)); slot != slots.end()) {
      fill_slot(*slot->second, catalog, tensor);
    } else if (table.ple && tensor.shape != nullptr) {
      census.unexpected.push_back(&tensor);
    }
  };
  std::ranges::for_each(catalog.tensors(), place);
  for (const StoredTensor& copy : catalog.copies()) {
    if (!copy.indexed) place(copy);
  }

  if (table.ple && infer_files_from_name_order(census)) return census;
  std::set<std::string_view> existing;
  for (const CatalogFile& file : catalog.files()) {
    if (file.info.exists()) existing.insert(file.name);
  }
  for (const std::string& name : recorded_files) {
    if (!existing.contains(name)) census.lost_files.push_back(name);
  }
  return census;
}

void cut_whole_table(const Catalog& catalog, Census& census) {
  if (!census.table.ple || census.form == TableForm::kNvfp4) return;
  const TableSpec& spec = census.spec();
  const auto whole = std::ranges::find_if(census.unexpected, [&](const StoredTensor* tensor) {
    return lookup_key(tensor->name) == lookup_key(spec.tensor_name("weight")) &&
           *tensor->shape == Shape{spec.rows(), spec.width};
  });
  const auto is_unheard_of = [](const CensusEntry& slot) { return slot.file_name.empty(); };
  if (whole == census.unexpected.end() || !std::ranges::all_of(census.shards(), is_unheard_of))
    return;
  const auto cut = std::make_shared<CutShards>(CutShards{{spec.shard_rows, spec.width},
                                                         std::vector<std::string>(spec.shards),
                                                         std::vector(spec.shards, **whole)});
  for (std::uint64_t shard = 0; shard < spec.shards; ++shard) {
    StoredTensor& tensor = cut->tensors[shard];
    tensor.name = cut->names[shard] = spec.shard_name(shard);
    tensor.shape = &cut->shape;
    tensor.bytes /= spec.shards;
    tensor.offset += shard * tensor.bytes;
    fill_slot(census.slots[shard], catalog, tensor);
  }
  census.cut_shards = cut;
  census.unexpected.erase(whole);
}

std::vector<Census> take_censuses(const Catalog& catalog, const Schema& schema,
                                  const std::vector<std::string>& recorded_files) {
  std::vector<Census> censuses;
  for (const SideTable& table : schema.side_tables)
    censuses.push_back(take_census(catalog, table, recorded_files));
  return censuses;
}

}  // namespace checkpoint
