#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "checkpoint/convert.h"
#include "inputs/directory/entry_check.h"
#include "inputs/directory/older_forms.h"
#include "ops/target/known_layout.h"
#include "ops/target/parts.h"
#include "plan/files.h"

namespace checkpoint {
namespace {

FtwTensor entry_for(const BoundTensor& bound) {
  const PlannedTensor& tensor = bound.tensor;
  return {tensor.name, bound.spec->kind, tensor.dtype, tensor.shape, 0, tensor.content->size()};
}

// Guesses the shard size limit of a directory that has lost its index. If there are several shards,
// the size of the largest is close enough to the limit to split the stream at the same places
// again. Returns 0 if there is only one.
std::uint64_t infer_shard_limit(const Listing& listing, const Checksums* stored) {
  std::vector<std::pair<std::string_view, std::uint64_t>> shards;
  if (stored != nullptr) {
    for (const FileChecksums& file : stored->files)
      shards.emplace_back(file.layout.name, file.layout.size());
  } else {
    for (const ListedFile& file : listing.files) shards.emplace_back(file.name, file.info.size);
  }
  std::uint64_t largest = 0;
  bool several = false;
  for (const auto& [name, size] : shards) {
    if (!name.ends_with(".ftw") || !is_converter_file_name(name)) continue;
    largest = std::max(largest, size);
    several |= name != shard_file_name(0);
  }
  return several ? largest : 0;
}

std::uint64_t shard_limit_of(const Directory& directory, const Checksums* stored) {
  const std::uint64_t limit =
      directory.index ? directory.index->shard_limit : infer_shard_limit(directory.listing, stored);
  return limit < kFtwAlignment ? ConvertOptions().shard_bytes : round_down(limit, kFtwAlignment);
}

void drop_unused_shards(Target& target) {
  std::set<std::size_t> used;
  for (const FtwTensor& tensor : target.index.tensors) {
    for (const ShardRange& range : shard_ranges(target.index, tensor.offset, tensor.bytes))
      used.insert(range.shard);
  }
  std::vector<FtwShard> kept;
  for (std::size_t i = 0; i < target.index.shards.size(); ++i) {
    if (used.contains(i)) {
      kept.push_back(target.index.shards[i]);
    } else {
      target.obsolete.push_back(target.index.shards[i].file);
    }
  }
  target.index.shards = std::move(kept);
}

// Appends the shards and tensors of `addition` to `index`. The new shards avoid the `taken` names,
// since the old layout must stay valid until the repair ends.
void append_in_new_shards(FtwIndex addition, const std::set<std::string>& taken, FtwIndex& index) {
  const std::uint64_t start = index.total_bytes();
  std::size_t number = 0;
  for (FtwShard& shard : addition.shards) {
    while (taken.contains(shard_file_name(number))) ++number;
    index.shards.push_back({shard_file_name(number++), start + shard.offset, shard.bytes});
  }
  for (FtwTensor& tensor : addition.tensors) {
    tensor.offset += start;
    index.tensors.push_back(std::move(tensor));
  }
}

// Keeps the entries that need no new place, and returns the donor's tensors that do need one.
std::set<std::string> keep_usable_entries(const Donor& donor, bool realign, Target& target) {
  const Schema& schema = *donor.model.schema;
  std::map<std::string, FtwTensor> offered;
  for (const BoundTensor& bound : donor.tensors) offered[bound.tensor.name] = entry_for(bound);
  std::map<std::string_view, const TensorSpec*> unplaced;
  for (const TensorSpec& spec : schema.tensors) unplaced[spec.name] = &spec;

  const auto is_as_wanted = [&](const FtwTensor& entry) {
    const auto spec = unplaced.find(entry.name);
    if (spec == unplaced.end()) return false;
    if (donor.unavailable.contains(entry.name)) return is_usable_as(entry, *spec->second);
    const auto offer = offered.find(entry.name);
    if (offer != offered.end()) offer->second.offset = entry.offset;
    return offer != offered.end() && offer->second == entry;
  };
  for (const FtwTensor& entry :
       split_flat_banks(std::exchange(target.index.tensors, {}), schema.bank_formats.size())) {
    if (!is_as_wanted(entry)) {
      target.mismatched.push_back(entry.name);
    } else if (!realign || entry.offset % kFtwAlignment == 0) {
      target.index.tensors.push_back(entry);
      unplaced.erase(entry.name);
    }
  }
  // A directory is whole without a tower, but not with a part of one.
  const bool needs_tower = !lacks_tower(target.index, schema);
  std::set<std::string> to_place;
  for (const auto& [name, spec] : unplaced) {
    const auto files = donor.unavailable.find(spec->name);
    if (files == donor.unavailable.end()) {
      to_place.insert(spec->name);
    } else if (!spec->optional && (spec->part != Part::kVision || needs_tower)) {
      target.lacking.insert(*files);
    }
  }
  return to_place;
}

}  // namespace

void add_target_shards(const Directory& directory, const Donor& donor, const TargetOptions& options,
                       Target& target) {
  FtwIndex& index = target.index;
  recover_layout(directory, donor, options.stored, index);
  std::set<std::string> taken;
  for (const FtwShard& shard : index.shards) taken.emplace(base_name(shard.file));
  const std::set<std::string> to_place =
      keep_usable_entries(donor, options.realign_flat_banks, target);
  target.kept_entries = index.tensors.size();
  drop_unused_shards(target);
  const std::size_t old_shards = index.shards.size();

  FtwIndex addition{.shard_limit = shard_limit_of(directory, options.stored)};
  for (const BoundTensor& bound : donor.tensors) {
    if (!to_place.contains(bound.tensor.name)) continue;
    addition.append(entry_for(bound));
    if (!bound.spec->optional) target.absent.push_back(bound.tensor.name);
  }
  index.shard_limit = addition.shard_limit;
  if (!donor.has_unknown_family()) {
    index.banks = donor.model.schema->banks();
  } else if (donor.directory != nullptr) {
    index.banks = donor.directory->index->banks;
  }
  append_in_new_shards(std::move(addition), taken, index);

  std::vector<OutputFile> files = plan_shards(index, donor.tensors);
  for (std::size_t i = 0; i < files.size(); ++i)
    add_target_file(directory, std::move(files[i]), /*in_place=*/i < old_shards, target);
}

}  // namespace checkpoint
