#include "plan/files.h"

#include <map>

#include "io/files.h"

namespace checkpoint {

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

OutputFile plan_copy(ReadOnlyFileSystem& fs, Plan& plan, const Path& folder,
                     const ListedFile& file) {
  const Path path = folder / file.name;
  const bool marked = file.name.ends_with(".json") && has_byte_order_mark(fs, path);
  const std::uint64_t skip = marked ? kByteOrderMark.size() : 0;
  OutputFile copy{{file.name, FileRole::kCopy}};
  copy.append(
      RegionKind::kContent, "",
      single_extent(file.info.size - skip, Copied{plan.add_source({fs, path, file.info}), skip}));
  return copy;
}

}  // namespace checkpoint
