#include "plan/files.h"

#include <algorithm>
#include <map>

#include "catalog/scan.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::uint64_t kTableFileBytes = std::uint64_t{4} << 30;

// The engine looks for the table in the root, under visible names, and passes over one of them.
bool engine_would_find(const std::string& name) {
  return is_safetensors_name(name) && !name.ends_with("consolidated.safetensors");
}

OutputFile plan_twin(std::string name, FileId id, const CatalogFile& source,
                     std::vector<const StoredTensor*> tensors) {
  OutputFile file{.layout = {std::move(name), FileRole::kTable}, .twin = id};
  file.append(RegionKind::kHeader, "", single_extent(source.data_start, Copied{id, 0}));
  std::ranges::sort(tensors, {}, &StoredTensor::offset);
  for (const StoredTensor* tensor : tensors) {
    file.append(RegionKind::kTensor, std::string(tensor->name), as_stored(*tensor).content);
  }
  return file;
}

std::string take_table_name(std::set<std::string>& taken) {
  std::size_t number = 0;
  while (!taken.insert(table_file_name(number)).second) ++number;
  return table_file_name(number);
}

}  // namespace

std::vector<OutputFile> plan_shards(const FtwIndex& index,
                                    const std::vector<BoundTensor>& tensors) {
  std::map<std::string_view, Fill> next;  // a tensor may go on in the following shard
  for (const BoundTensor& bound : tensors) next[bound.tensor.name] = {bound.tensor.content};
  std::vector<OutputFile> files;
  for (FileLayout& layout : shard_layouts(index)) {
    OutputFile& file = files.emplace_back(OutputFile{std::move(layout)});
    for (const Region& region : file.layout.regions) {
      const auto fill = region.kind == RegionKind::kTensor ? next.find(region.name) : next.end();
      file.fills.push_back(fill == next.end() ? Fill() : fill->second);
      if (fill != next.end()) fill->second.skip += region.bytes;
    }
  }
  return files;
}

OutputFile plan_safetensors(std::string name, const std::vector<PlannedTensor>& tensors) {
  std::vector<HeaderEntry> entries;
  entries.reserve(tensors.size());
  for (const PlannedTensor& tensor : tensors) {
    entries.push_back({tensor.name, tensor.dtype, tensor.shape, 0, tensor.content->size()});
  }
  const std::string header = lay_out_header(entries);
  OutputFile file{{std::move(name), FileRole::kTable}};
  file.append(RegionKind::kHeader, "", single_extent(header.size(), header));
  for (const PlannedTensor& tensor : tensors) {
    file.append(RegionKind::kTensor, tensor.name, tensor.content);
  }
  return file;
}

std::vector<OutputFile> pack_table_files(const std::vector<PlannedTensor>& tensors,
                                         std::set<std::string>& taken) {
  std::vector<OutputFile> files;
  for (auto first = tensors.begin(); first != tensors.end();) {
    auto last = first + 1;
    for (std::uint64_t bytes = first->content->size(); last != tensors.end(); ++last) {
      bytes += last->content->size();
      if (bytes > kTableFileBytes) break;
    }
    files.push_back(plan_safetensors(take_table_name(taken), {first, last}));
    first = last;
  }
  return files;
}

std::vector<OutputFile> plan_table_files(const Catalog& catalog,
                                         const std::vector<const StoredTensor*>& tensors,
                                         std::set<std::string> taken) {
  std::map<FileId, std::vector<const StoredTensor*>> by_file;
  for (const StoredTensor* tensor : tensors) by_file[tensor->file].push_back(tensor);
  std::vector<OutputFile> files;
  std::set<FileId> carried;
  for (const auto& [id, held] : by_file) {
    const CatalogFile& source = catalog.files()[id];
    const std::string name(base_name(source.name));
    if (held.size() == source.tensor_count && engine_would_find(name) &&
        taken.insert(name).second) {
      files.push_back(plan_twin(name, id, source, held));
      carried.insert(id);
    }
  }
  std::vector<PlannedTensor> loose;
  for (const StoredTensor* tensor : tensors) {
    if (!carried.contains(tensor->file)) loose.push_back(as_stored(*tensor));
  }
  std::ranges::move(pack_table_files(loose, taken), std::back_inserter(files));
  return files;
}

OutputFile plan_copy(FileSystem& fs, Plan& plan, const Path& folder, const ListedFile& file) {
  const Path path = folder / file.name;
  const std::size_t mark = kByteOrderMark.size();
  const bool marked = file.name.ends_with(".json") && file.info.size >= mark &&
                      OpenFile(fs, path, Access::kRead).read_text(0, mark) == kByteOrderMark;
  const std::uint64_t skip = marked ? mark : 0;
  OutputFile copy{{file.name, FileRole::kCopy}};
  copy.append(RegionKind::kContent, "",
              single_extent(file.info.size - skip, Copied{plan.add_source(path, file.info), skip}));
  return copy;
}

}  // namespace checkpoint
