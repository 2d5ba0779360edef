#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "checkpoint/convert.h"
#include "checks/directory_entries.h"
#include "formats/ftw/placement.h"
#include "inputs/directory/older_forms.h"
#include "ops/target/donor.h"
#include "ops/target/target.h"
#include "plan/plan.h"

namespace checkpoint {
namespace {

// The shards, and the names and places of the tensors, as the checksums have them. A shard keeps
// the path that `index` gives it, and its place in the stream if that leaves room for the others.
FtwIndex recorded_layout(const Checksums& stored, const FtwIndex& index) {
  std::map<const FileChecksums*, const FtwShard*> listed;
  for (const FtwShard& shard : index.shards) listed[stored.find_shard(shard.file)] = &shard;
  FtwIndex layout;
  for (const FileChecksums& file : stored.files) {
    if (file.layout.role != FileRole::kShard) continue;
    FtwShard shard{file.layout.name, layout.total_bytes(), file.layout.size()};
    if (const auto old = listed.find(&file); old != listed.end()) {
      shard.file = old->second->file;
      shard.offset = std::max(shard.offset, old->second->offset);
    }
    for (const Region& region : file.layout.regions) {
      if (region.kind != RegionKind::kTensor) continue;
      if (layout.tensors.empty() || layout.tensors.back().name != region.name) {
        layout.tensors.push_back({.name = region.name, .offset = shard.offset + region.offset});
      } else {
        shard.offset = layout.total_bytes();  // the tensor goes on from the shard before
      }
      layout.tensors.back().bytes += region.bytes;
    }
    layout.shards.push_back(std::move(shard));
  }
  return layout;
}

// Fills in each entry's kind, shape and type, which the regions do not show. Entries for which no
// description has the right size are dropped.
void describe_entries(const Donor& donor, const Checksums& stored,
                      const std::vector<FtwTensor>& old_entries, std::vector<FtwTensor>& entries) {
  // For each name, the candidates from the most reliable to the least.
  std::multimap<std::string_view, FtwTensor> candidates;
  for (const auto& [tensor, spec] : donor.tensors)
    candidates.emplace(tensor.name, FtwTensor{"", spec->kind, tensor.dtype, tensor.shape});
  for (const TensorSpec& spec : donor.model.schema->tensors) {
    if (stored.tensor_types.contains(spec.name))
      candidates.emplace(spec.name, FtwTensor{"", spec.kind, DType::kU8, spec.shape});
  }
  for (const FtwTensor& entry : old_entries) candidates.emplace(entry.name, entry);

  const auto try_to_describe = [&](FtwTensor& entry) {
    const auto type = stored.tensor_types.find(entry.name);
    for (auto [next, end] = candidates.equal_range(entry.name); next != end; ++next) {
      entry.kind = next->second.kind;
      entry.shape = next->second.shape;
      entry.dtype = type == stored.tensor_types.end() ? next->second.dtype : type->second;
      if (checked_byte_count(entry.dtype, entry.shape) == entry.bytes) return true;
    }
    return false;
  };
  std::vector<FtwTensor> described;
  for (FtwTensor& entry : entries) {
    if (try_to_describe(entry)) described.push_back(std::move(entry));
  }
  entries = std::move(described);
}

bool has_same_entries(std::vector<FtwTensor> one, std::vector<FtwTensor> other) {
  std::erase_if(one, [](const FtwTensor& entry) { return entry.bytes == 0; });
  std::ranges::stable_sort(one, {}, &FtwTensor::offset);
  std::ranges::stable_sort(other, {}, &FtwTensor::offset);
  return one == other;
}

// Sets the shards and entries of `index`, which starts as a copy of the directory's, from the best
// record that survives. The checksums hold the whole layout and have a digest of their own, so they
// overrule the index. The exception is an index that names a shard which exists and which they
// lack: that index is the newer of the two. If neither is usable, there are no shards and no
// entries.
void recover_layout(const Directory& directory, const Donor& donor, const Checksums* stored,
                    FtwIndex& index) {
  const std::vector<FtwTensor> old_entries = index.tensors;
  if (!check_placement(index).shard_faults.empty()) index.shards.clear();
  index.tensors = index.shards.empty() ? std::vector<FtwTensor>() : readable_entries(index);
  if (stored == nullptr) return;

  const bool is_newer = std::ranges::any_of(index.shards, [&](const FtwShard& shard) {
    return stored->find_shard(shard.file) == nullptr &&
           directory.fs->info(directory.folder() / shard.file, Links::kFollow).is_file();
  });
  FtwIndex layout = recorded_layout(*stored, index);
  if (is_newer || layout.shards.empty()) {
    for (FtwTensor& entry : index.tensors) {
      const auto type = stored->tensor_types.find(entry.name);
      if (type != stored->tensor_types.end()) entry.dtype = type->second;
    }
    return;
  }
  describe_entries(donor, *stored, old_entries, layout.tensors);
  index.shards = std::move(layout.shards);
  // An index that agrees keeps its own order.
  if (!has_same_entries(index.tensors, layout.tensors)) index.tensors = std::move(layout.tensors);
}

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
      target.unused_shards.push_back(target.index.shards[i].file);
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
      target.unfitting_entries.push_back(entry.name);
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
      target.unobtainable.insert(*files);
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
    if (!bound.spec->optional) target.newly_placed.push_back(bound.tensor.name);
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
