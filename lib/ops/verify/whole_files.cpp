#include "ops/verify/whole_files.h"

#include <algorithm>

#include "formats/ftw/placement.h"

namespace checkpoint {

std::vector<FileLayout> whole_weight_files(const Directory& directory) {
  std::vector<FileLayout> layouts;
  if (directory.index && check_placement(*directory.index).is_sound())
    layouts = shard_layouts(*directory.index);

  const Catalog& catalog = directory.catalog;
  std::vector<StoredTensor> tensors = catalog.copies();
  tensors.insert(tensors.end(), catalog.tensors().begin(), catalog.tensors().end());
  std::ranges::sort(tensors, {}, &StoredTensor::offset);
  std::vector<FileLayout> tables;
  for (const CatalogFile& file : catalog.files())
    tables.emplace_back(FileLayout{file.name, FileRole::kTable})
        .append(RegionKind::kHeader, "", file.data_start);
  std::set<std::string_view> served;
  for (const Census& table : directory.tables) {
    for (const StoredTensor* tensor : table.present_tensors()) served.insert(tensor->name);
  }
  for (const StoredTensor& tensor : tensors) {
    const RegionKind kind =
        served.contains(tensor.name) ? RegionKind::kTensor : RegionKind::kContent;
    if (catalog.is_readable(tensor))
      tables[tensor.file].append(kind, std::string(tensor.name), tensor.bytes);
  }
  // The engine does not read such files for a model without side tables.
  if (!directory.schema || !directory.tables.empty())
    std::ranges::move(tables, std::back_inserter(layouts));
  if (std::optional<FileLayout> draft = directory.draft_layout())
    layouts.push_back(std::move(*draft));

  std::erase_if(layouts, [&](const FileLayout& layout) {
    const FileInfo info = directory.fs->info(directory.folder() / layout.name, Links::kFollow);
    return !info.is_file() || info.size != layout.size();
  });
  return layouts;
}

std::uint64_t block_bytes_of(const Directory& directory) {
  const std::optional<Checksums>& stored = directory.checksums().value;
  return stored ? stored->block_bytes : kDefaultBlockBytes;
}

void read_weight_files(const Directory& directory, const std::set<std::string>& done,
                       const BlockObserver& observer, const Context& context) {
  FilePass pass{
      .activity = "hashing", .block_bytes = block_bytes_of(directory), .observer = observer};
  for (const FileLayout& file : whole_weight_files(directory)) {
    if (!done.contains(file.name)) pass.files.push_back({file.name, file.size()});
  }
  read_files(*directory.fs, directory.folder(), pass, context);
}

}  // namespace checkpoint
