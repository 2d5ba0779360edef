#include "ops/repair/index_update.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/limits.h"

namespace checkpoint {

IndexUpdate::IndexUpdate(const Directory& directory, const Target& target, const Steps& steps,
                         const Download* source)
    : directory_(directory), target_(target), steps_(steps) {
  if (directory.index) {
    old_index_ = read_file(*directory.fs, directory.folder() / kIndexName, limit::kJsonBytes);
    if (!old_index_.starts_with(kByteOrderMark) &&
        serialize_index(steps.index) == serialize_index(*directory.index))
      return;
  }
  FtwIndex index = steps.index;
  if (source != nullptr) {
    index.provenance.source_path = source->folder();
    if (const Origin& origin = source->hub.origin; !origin.repository.empty()) {
      index.provenance.repository = origin.repository;
      index.provenance.revision = origin.revision;
    }
  }
  new_index_ = serialize_index(index, old_index_);
}

std::optional<std::string> IndexUpdate::checksums(const Survey& survey) const {
  std::vector<FileChecksums> examined;
  std::map<std::string_view, std::size_t> unplaced;  // examined files not yet added, by name
  bool shards_examined = false;
  for (std::size_t i = 0; i < steps_.files.size(); ++i) {
    FileLayout& layout = examined.emplace_back(FileChecksums{target_.plan.files[i].layout}).layout;
    layout.name = steps_.files[i].name;
    unplaced[steps_.files[i].name] = i;
    shards_examined |= layout.role == FileRole::kShard;
  }
  for (const BlockState& state : survey) examined[state.block.file].blocks.push_back(state.digests);

  std::set<std::string_view> shards_in_use;
  for (const FtwShard& shard : steps_.index.shards) shards_in_use.insert(base_name(shard.file));
  const auto is_still_there = [&](const FileLayout& layout) {
    if (layout.role == FileRole::kCopy)
      return !shards_examined || directory_.listing.has_file(layout.name);
    return layout.role == FileRole::kShard && !shards_examined &&
           shards_in_use.contains(base_name(layout.name));
  };

  // Keep the files in their earlier order, so that repairing a directory that we converted
  // reproduces its checksum file byte for byte.
  const std::optional<Checksums>& stored = directory_.checksums().value;
  Checksums checksums{target_.plan.block_bytes};
  for (const FileChecksums& earlier :
       stored ? std::span(stored->files) : std::span<const FileChecksums>()) {
    if (const auto place = unplaced.extract(earlier.layout.name)) {
      const bool is_edited = steps_.files[place.mapped()].action == FileAction::kKeepEdited;
      checksums.files.push_back(is_edited ? earlier : examined[place.mapped()]);
    } else if (is_still_there(earlier.layout)) {
      checksums.files.push_back(earlier);
    }
  }
  for (const FileChecksums& file : examined) {
    if (unplaced.contains(file.layout.name)) checksums.files.push_back(file);
  }
  checksums.add_index(new_index_.value_or(old_index_));
  // `add_index` recorded the index's tensor types. If the shards were not examined, nothing has
  // confirmed those types, so keep the ones recorded earlier.
  if (!shards_examined)
    checksums.tensor_types = stored ? stored->tensor_types : std::map<std::string, DType>();
  std::string text = serialize_checksums(checksums);
  if (stored && text == serialize_checksums(*stored)) return std::nullopt;
  return text;
}

}  // namespace checkpoint
