#include "formats/ftw/layout.h"

#include <fmt/format.h>

#include <algorithm>

namespace checkpoint {
namespace {

void pad_to(FileLayout& layout, std::uint64_t offset) {
  if (offset <= layout.size()) return;
  layout.append(RegionKind::kPadding, layout.regions.empty() ? "" : layout.regions.back().name,
                offset - layout.size());
}

}  // namespace

bool FileLayout::append(RegionKind kind, std::string region_name, std::uint64_t bytes) {
  if (bytes > 0) regions.push_back({kind, std::move(region_name), size(), bytes});
  return bytes > 0;
}

std::vector<Segment> segments_of(const FileLayout& layout, std::uint64_t offset,
                                 std::uint64_t bytes) {
  std::vector<Segment> segments;
  const std::uint64_t end = offset + bytes;
  for (auto region = std::ranges::upper_bound(layout.regions, offset, {}, &Region::end);
       region != layout.regions.end() && region->offset < end; ++region) {
    const std::uint64_t from = std::max(offset, region->offset);
    segments.push_back({static_cast<std::size_t>(region - layout.regions.begin()), from,
                        std::min(end, region->end()) - from});
  }
  return segments;
}

bool extend(Segment& segment, const Segment& next) {
  if (next.region != segment.region || next.offset != segment.offset + segment.bytes) return false;
  segment.bytes += next.bytes;
  return true;
}

std::vector<FileLayout> shard_layouts(const FtwIndex& index) {
  std::vector<FileLayout> layouts;
  for (const FtwShard& shard : index.shards) layouts.push_back({shard.file, FileRole::kShard});
  std::vector<FtwTensor> tensors = index.tensors;
  std::ranges::stable_sort(tensors, {}, &FtwTensor::offset);
  for (const FtwTensor& tensor : tensors) {
    for (const ShardRange& range : shard_ranges(index, tensor.offset, tensor.bytes)) {
      pad_to(layouts[range.shard], range.offset);
      layouts[range.shard].append(RegionKind::kTensor, tensor.name, range.bytes);
    }
  }
  for (std::size_t i = 0; i < layouts.size(); ++i) pad_to(layouts[i], index.shards[i].bytes);
  return layouts;
}

std::string describe(const Region& region) {
  switch (region.kind) {
    case RegionKind::kTensor:
      return "tensor " + region.name;
    case RegionKind::kPadding:
      return region.name.empty() ? "the padding" : "the padding after " + region.name;
    case RegionKind::kHeader:
      return "the header";
    case RegionKind::kContent:
      break;
  }
  return "the content";
}

std::string describe(const FileLayout& layout, const Segment& segment) {
  return fmt::format("{}, bytes {}-{}: {}", layout.name, segment.offset,
                     segment.offset + segment.bytes - 1, describe(layout.regions[segment.region]));
}

Place place_of(const FileLayout& layout, const Segment& segment) {
  const Region& region = layout.regions[segment.region];
  return {layout.name, region.kind == RegionKind::kTensor ? region.name : "", segment.offset,
          segment.bytes};
}

}  // namespace checkpoint
