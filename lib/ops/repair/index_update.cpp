#include "ops/repair/index_update.h"

#include <algorithm>

#include "base/limits.h"

namespace checkpoint {

Records::Records(FileSystem& fs, const Directory& directory, const std::optional<Checksums>& stored)
    : directory_(directory), stored_(stored) {
  if (directory.index)
    index_text_ = read_file(fs, directory.folder() / kIndexName, limit::kJsonBytes);
}

std::optional<std::string> Records::new_index(FtwIndex index, const Download* source) const {
  if (directory_.index && !index_text_.starts_with(kByteOrderMark) &&
      serialize_index(index) == serialize_index(*directory_.index)) {
    return std::nullopt;
  }
  if (source != nullptr) {
    index.provenance.source_path = source->folder();
    if (const Origin& origin = source->hub.origin; !origin.repository.empty()) {
      index.provenance.repository = origin.repository;
      index.provenance.revision = origin.revision;
    }
  }
  return serialize_index(index, index_text_);
}

std::optional<std::string> Records::new_checksums(
    const Target& target, const Survey& survey, const std::vector<FileStep>& steps,
    const std::optional<std::string>& index_text) const {
  const auto is_shard_in_use = [&](const std::string& name) {
    return std::ranges::any_of(target.index.shards, [&](const FtwShard& shard) {
      return base_name(shard.file) == base_name(name);
    });
  };
  const bool shards_examined = std::ranges::any_of(
      survey.checksums.files,
      [](const FileChecksums& file) { return file.layout.role == FileRole::kShard; });
  Checksums checksums{survey.checksums.block_bytes};
  // In their earlier order, so that mending a directory of ours gives back the very same file.
  for (const FileChecksums& file : stored_ ? stored_->files : std::vector<FileChecksums>()) {
    const FileLayout& layout = file.layout;
    const bool untouched =
        layout.role == FileRole::kCopy
            ? !shards_examined || directory_.listing.has_file(layout.name)
            : layout.role == FileRole::kShard && !shards_examined && is_shard_in_use(layout.name);
    if (untouched || survey.checksums.find(layout.name) != nullptr) checksums.files.push_back(file);
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const FileChecksums& file = survey.checksums.files[i];
    const auto earlier = std::ranges::find_if(checksums.files, [&](const FileChecksums& other) {
      return other.layout.name == file.layout.name;
    });
    if (earlier == checksums.files.end()) {
      checksums.files.push_back(file);
    } else if (steps[i].treatment != Treatment::kKeepEdited) {
      *earlier = file;
    }
  }
  checksums.add_index(index_text.value_or(index_text_));
  // Only a comparison with the download shows that the index's types are right.
  if (!shards_examined) {
    checksums.tensor_types.clear();
    if (stored_) checksums.tensor_types = stored_->tensor_types;
  }
  std::string text = serialize_checksums(checksums);
  if (stored_ && text == serialize_checksums(*stored_)) return std::nullopt;
  return text;
}

}  // namespace checkpoint
