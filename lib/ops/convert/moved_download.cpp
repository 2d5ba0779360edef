#include "ops/convert/moved_download.h"

#include <algorithm>

#include "base/limits.h"
#include "formats/safetensors/scan.h"
#include "formats/safetensors/weight_map.h"
#include "io/files.h"
#include "model/config.h"

namespace checkpoint {

Path MovedDownload::as_recorded(const Path& path) const {
  return record_->subject / path.substr(std::min(path.size(), folder_.size() + 1));
}

void MovedDownload::restore_time(const Path& path) {
  if (!record_) return;
  const FileInfo now = disk_.info(path, Links::kFollow);
  const FileInfo then = record_->fs->info(as_recorded(path), Links::kFollow);
  if (!now.is_file() || !then.is_file() || now.size != then.size || then.modified_ns == 0) return;
  // The record has the text of the files that the plan depends on. The others are copied anew.
  const std::string name = base_name(path);
  if ((describes_tensors(name) || name == kWeightMapName) && now.modified_ns != then.modified_ns &&
      read_file(disk_, path, limit::kJsonBytes) !=
          read_file(*record_->fs, as_recorded(path), limit::kJsonBytes))
    return;
  first_versions_[{path, disk_.version(path, now)}] = disk_.version(path, then);
}

bool MovedDownload::is_gone(const Path& path) {
  // People take the Hub's records for a cache, and clear them out when the disk is full.
  const bool is_kept = is_within(path, folder_ / ".cache") ||
                       (is_within(path, folder_) && is_safetensors_name(path));
  return record_ && is_kept && !disk_.info(path, Links::kFollow).exists() &&
         record_->fs->info(as_recorded(path), Links::kFollow).exists();
}

std::unique_ptr<ReadOnlyFile> MovedDownload::open_to_read(const Path& path, Caching caching) {
  // A bundle holds no weights, which are what direct reads are for.
  if (caching == Caching::kDirect || !is_gone(path)) return disk_.open_to_read(path, caching);
  return record_->fs->open_to_read(as_recorded(path), caching);
}

FileInfo MovedDownload::info(const Path& path, Links links) {
  return is_gone(path) ? record_->fs->info(as_recorded(path), links) : disk_.info(path, links);
}

std::vector<std::string> MovedDownload::list(const Path& directory) {
  std::vector<std::string> names;
  if (!is_gone(directory)) names = disk_.list(directory);
  if (!record_ || !is_within(directory, folder_)) return names;
  for (const std::string& name : record_->fs->list(as_recorded(directory))) {
    if (is_gone(directory / name)) names.push_back(name);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Path MovedDownload::link_target(const Path& link) {
  return is_gone(link) ? record_->fs->link_target(as_recorded(link)) : disk_.link_target(link);
}

std::string MovedDownload::version(const Path& path, const FileInfo& info) {
  const auto hash = hashes_.find(path);
  if (hash != hashes_.end()) return hash->second;
  const std::string present = disk_.version(path, info);
  const auto first = first_versions_.find({path, present});
  return first != first_versions_.end() ? first->second : present;
}

}  // namespace checkpoint
