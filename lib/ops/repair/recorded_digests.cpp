#include "ops/repair/recorded_digests.h"

#include <algorithm>

namespace checkpoint {

RecordedDigests::RecordedDigests(const Target& target, const Checksums* stored)
    : plan_(target.plan) {
  for (const OutputFile& file : plan_.files) {
    const bool applies = stored != nullptr && file.layout.role != FileRole::kCopy;
    files_.push_back(applies ? stored->find_shard(file.layout.name) : nullptr);
  }
}

std::vector<const Digest*> RecordedDigests::of(const Block& block) const {
  const FileLayout& layout = plan_.files[block.file].layout;
  const std::vector<Segment> segments = segments_of(layout, block.offset, block.bytes);
  std::vector<const Digest*> digests(segments.size());
  const FileChecksums* file = files_[block.file];
  if (file == nullptr || block.number >= file->blocks.size()) return digests;
  const std::vector<Segment> recorded = segments_of(file->layout, block.offset, plan_.block_bytes);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const auto same = std::ranges::lower_bound(recorded, segments[i].offset, {}, &Segment::offset);
    if (same != recorded.end() &&
        file->layout.regions[same->region] == layout.regions[segments[i].region])
      digests[i] = &file->blocks[block.number][static_cast<std::size_t>(same - recorded.begin())];
  }
  return digests;
}

bool RecordedDigests::covers(const Block& block) const {
  return std::ranges::count(of(block), nullptr) == 0;
}

bool RecordedDigests::contradicts(const BlockState& state) const {
  const Block& block = state.block;
  const FileLayout& layout = plan_.files[block.file].layout;
  const std::vector<Segment> segments = segments_of(layout, block.offset, block.bytes);
  const std::vector<const Digest*> recorded = of(block);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const bool is_tensor = layout.regions[segments[i].region].kind == RegionKind::kTensor;
    if (is_tensor && recorded[i] != nullptr && *recorded[i] != state.digests[i]) return true;
  }
  return false;
}

}  // namespace checkpoint
