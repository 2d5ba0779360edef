#include <algorithm>
#include <map>
#include <set>

#include "checkpoint/convert.h"
#include "formats/ftw/placement.h"
#include "inputs/directory/older_forms.h"
#include "ops/target/parts.h"
#include "plan/files.h"

namespace checkpoint {
namespace {

FtwTensor entry_for(const BoundTensor& bound) {
  const PlannedTensor& tensor = bound.tensor;
  return {tensor.name, bound.spec->kind, tensor.dtype, tensor.shape, 0, tensor.content->size()};
}

std::vector<FtwTensor> readable_entries(const FtwIndex& index, std::uint64_t bank_layers) {
  const Placement placement = check_placement(index);
  std::vector<FtwTensor> entries;
  for (std::size_t i = 0; i < index.tensors.size() && placement.shard_faults.empty(); ++i) {
    if (!placement.tensor_faults.contains(i)) entries.push_back(index.tensors[i]);
  }
  return split_flat_banks(entries, bank_layers);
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

void restore_types(const Checksums& stored, FtwIndex& index) {
  for (FtwTensor& tensor : index.tensors) {
    const auto written = stored.tensor_types.find(tensor.name);
    if (written != stored.tensor_types.end()) tensor.dtype = written->second;
  }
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

// Appends the shards and tensors of `addition` to `index`. The new shards avoid the names in the
// old index, which must stay valid until the repair ends.
void append_in_new_shards(FtwIndex addition, const Directory& directory, FtwIndex& index) {
  std::set<std::string_view> taken;
  if (directory.index) {
    for (const FtwShard& shard : directory.index->shards) taken.insert(base_name(shard.file));
  }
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

}  // namespace

void add_target_shards(const Directory& directory, const Download& download,
                       const TargetOptions& options, Target& target) {
  const Checksums* stored = options.stored;
  FtwIndex& index = target.index;
  if (stored != nullptr) restore_types(*stored, index);
  std::map<std::string, FtwTensor> wanted;
  for (const BoundTensor& bound : download.binding.tensors)
    wanted[bound.tensor.name] = entry_for(bound);

  const std::vector<FtwTensor> entries =
      readable_entries(index, download.schema->bank_formats.size());
  index.tensors.clear();
  for (const FtwTensor& entry : entries) {
    const auto match = wanted.find(entry.name);
    if (match != wanted.end()) match->second.offset = entry.offset;
    if (match == wanted.end() || match->second != entry) {
      target.mismatched.push_back(entry.name);
    } else if (!options.realign_flat_banks || entry.offset % kFtwAlignment == 0) {
      index.tensors.push_back(entry);
      wanted.erase(match);
    }
  }
  drop_unused_shards(target);
  const std::size_t old_shards = index.shards.size();

  FtwIndex addition{.shard_limit = shard_limit_of(directory, stored)};
  for (const BoundTensor& bound : download.binding.tensors) {
    if (!wanted.contains(bound.tensor.name)) continue;
    addition.append(entry_for(bound));
    if (!bound.spec->optional) target.absent.push_back(bound.tensor.name);
  }
  index.shard_limit = addition.shard_limit;
  index.banks = download.schema->banks();
  append_in_new_shards(std::move(addition), directory, index);

  std::vector<OutputFile> files = plan_shards(index, download.binding.tensors);
  for (std::size_t i = 0; i < files.size(); ++i)
    add_target_file(directory, std::move(files[i]), /*in_place=*/i < old_shards, target);
}

}  // namespace checkpoint
