#include "ops/target/known_layout.h"

#include <algorithm>
#include <map>

#include "formats/ftw/placement.h"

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

}  // namespace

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

}  // namespace checkpoint
