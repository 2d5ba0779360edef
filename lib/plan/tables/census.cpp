#include "plan/tables/census.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/floats.h"
#include "base/text.h"

namespace checkpoint {
namespace {

constexpr std::string_view kShardPrefix = "shard_";

std::optional<TableForm> form_of(DType type) {
  if (type == DType::kE4M3) return TableForm::kFp8;
  if (type == DType::kBF16) return TableForm::kBf16;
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

void place(Census& census, const Catalog& catalog, const StoredTensor& tensor) {
  Slot* slot = census.slot_for(tensor.name);
  if (slot == nullptr) {
    if (tensor.shape != nullptr) census.unexpected.push_back(&tensor);
    return;
  }
  const CatalogFile& file = catalog.file_of(tensor);
  if (!slot->home.empty()) {
    if (tensor.shape != nullptr) slot->other_homes.push_back(file.name);
    return;
  }
  slot->home = file.name;
  slot->in_faulty_file = file.fault && file.fault->code != code::kFileMissing;
  if (tensor.shape != nullptr) slot->tensor = &tensor;
}

// "model-plefp8-00007.safetensors" as "model-plefp8-" and "00007".
std::pair<std::string, std::string> split_number(const std::string& file) {
  const std::string stem = Path(file).replace_extension();
  const std::size_t digits = stem.find_last_not_of("0123456789") + 1;
  return {stem.substr(0, digits), stem.substr(digits)};
}

}  // namespace

std::string_view describe(TableForm form) {
  if (form == TableForm::kFp8) return "FP8";
  return form == TableForm::kBf16 ? "BF16" : "NVFP4";
}

std::vector<std::uint64_t> Census::missing_shards() const {
  std::vector<std::uint64_t> missing;
  for (std::uint64_t shard = 0; shard < shards.size(); ++shard) {
    if (shards[shard].is_missing()) missing.push_back(shard);
  }
  return missing;
}

std::vector<const StoredTensor*> Census::tensors() const {
  std::vector<const StoredTensor*> whole;
  for (const auto* slots : {&shards, &shard_scales}) {
    for (const Slot& slot : *slots) {
      if (slot.is_whole()) whole.push_back(slot.tensor);
    }
  }
  if (scale.is_whole()) whole.push_back(scale.tensor);
  return whole;
}

std::uint64_t Census::bytes_in(TableForm stored) const {
  const std::uint64_t values = spec.rows() * spec.width;
  if (stored == TableForm::kNvfp4) return values / 2 + values / kNvfp4Group;
  return stored == TableForm::kBf16 ? 2 * values : values;
}

Slot* Census::slot_for(std::string_view tensor) {
  const std::size_t infix = tensor.find(kTableInfix);
  if (infix == std::string_view::npos) return nullptr;
  const std::string_view suffix = tensor.substr(infix + kTableInfix.size());
  const bool nvfp4 = form == TableForm::kNvfp4;
  if (suffix == (nvfp4 ? "weight_scale_2" : "weight_scale")) return &scale;
  const std::vector<std::string_view> words = split(suffix, '.');
  if (words.size() != 2 || !suffix.starts_with(kShardPrefix)) return nullptr;
  const std::optional<std::uint64_t> shard = parse_number(words[0].substr(kShardPrefix.size()));
  if (!shard || *shard >= shards.size()) return nullptr;
  if (words[1] == "weight") return &shards[*shard];
  return nvfp4 && words[1] == "weight_scale" ? &shard_scales[*shard] : nullptr;
}

Census take_census(const Catalog& catalog, const TableSpec& spec) {
  Census census{.spec = spec,
                .form = prevailing_form(catalog, spec),
                .shards = std::vector<Slot>(spec.shards),
                .uncertain = catalog.has_blind_spot()};
  if (census.form == TableForm::kNvfp4) census.shard_scales.resize(spec.shards);
  for (const StoredTensor& tensor : catalog.tensors()) {
    if (is_table_tensor(tensor.name)) place(census, catalog, tensor);
  }
  for (const StoredTensor& copy : catalog.copies()) {
    if (!copy.indexed && is_table_tensor(copy.name)) place(census, catalog, copy);
  }
  return census;
}

bool infer_homes_from_name_order(Census& census) {
  std::vector<std::uint64_t> by_name(census.shards.size());
  std::iota(by_name.begin(), by_name.end(), 0);
  std::ranges::sort(by_name, {}, [](std::uint64_t shard) { return std::to_string(shard); });
  std::vector<Slot*> slots;
  for (const std::uint64_t shard : by_name) slots.push_back(&census.shards[shard]);
  // A BF16 table need not have a scale, so none is inferred for it.
  if (census.form != TableForm::kBf16 || census.scale.tensor != nullptr)
    slots.push_back(&census.scale);

  std::map<std::string, std::size_t> held;
  std::size_t run = 0;
  for (const Slot* slot : slots) {
    if (slot->tensor != nullptr) run = std::max(run, ++held[slot->home]);
  }
  if (run == 0) return false;
  const auto [stem, digits] = split_number(held.begin()->first);
  std::vector<std::string> homes;
  for (std::size_t rank = 0; rank < slots.size(); ++rank) {
    homes.push_back(fmt::format("{}{:0{}}.safetensors", stem, rank / run,
                                digits.size() + (digits.empty() ? 1 : 0)));
    // A file that is there must hold exactly its run.
    const bool is_there = slots[rank]->tensor != nullptr;
    if (is_there ? slots[rank]->home != homes.back() : held.contains(homes.back())) return false;
  }
  for (std::size_t rank = 0; rank < slots.size(); ++rank) {
    if (slots[rank]->home.empty()) slots[rank]->home = homes[rank];
  }
  return true;
}

}  // namespace checkpoint
