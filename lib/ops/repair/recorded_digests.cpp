#include "ops/repair/recorded_digests.h"

#include <algorithm>

namespace checkpoint {

RecordedDigests::RecordedDigests(const Target& target, const Checksums* stored, const Donor& donor)
    : plan_(target.plan), donor_overrules_seals_(donor.overrules_seals()) {
  for (const OutputFile& file : plan_.files) {
    const FileLayout& layout = file.layout;
    const FileChecksums* found = nullptr;
    if (stored != nullptr)
      found = layout.role == FileRole::kShard ? stored->find_shard(layout.name)
                                              : stored->find(layout.name);
    files_.push_back(found);
  }
}

std::vector<RecordedDigest> RecordedDigests::digests_of(const Block& block) const {
  const OutputFile& planned = plan_.files[block.file];
  const FileLayout& layout = planned.layout;
  const std::vector<Segment> segments = segments_of(layout, block.offset, block.bytes);
  std::vector<RecordedDigest> digests(segments.size());
  const FileChecksums* file = files_[block.file];
  if (file == nullptr || block.number >= file->blocks.size()) return digests;
  const std::vector<Segment> recorded = segments_of(file->layout, block.offset, plan_.block_bytes);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const auto same = std::ranges::lower_bound(recorded, segments[i].offset, {}, &Segment::offset);
    if (same == recorded.end() ||
        file->layout.regions[same->region] != layout.regions[segments[i].region])
      continue;
    const Grounds grounds = file->grounds[same->region];
    const bool is_offered = planned.fills[segments[i].region].content != nullptr;
    digests[i] = {&file->blocks[block.number][static_cast<std::size_t>(same - recorded.begin())],
                  grounds, layout.role != FileRole::kCopy && (binds(grounds) || !is_offered)};
  }
  return digests;
}

std::vector<const Digest*> RecordedDigests::binding_digests(const Block& block) const {
  std::vector<const Digest*> digests;
  for (const RecordedDigest& each : digests_of(block))
    digests.push_back(each.binds ? each.digest : nullptr);
  return digests;
}

bool RecordedDigests::covers(const Block& block) const {
  return std::ranges::count(binding_digests(block), nullptr) == 0;
}

std::set<std::string> RecordedDigests::refuted_tensors(const BlockState& state) const {
  const Block& block = state.block;
  const FileLayout& layout = plan_.files[block.file].layout;
  const std::vector<Segment> segments = segments_of(layout, block.offset, block.bytes);
  const std::vector<const Digest*> recorded = binding_digests(block);
  std::set<std::string> names;
  for (std::size_t i = 0; i < state.segments.size(); ++i) {
    const Region& region = layout.regions[segments[i].region];
    if (region.kind == RegionKind::kTensor && recorded[i] != nullptr &&
        *recorded[i] != state.digests[i])
      names.insert(region.name);
  }
  return names;
}

}  // namespace checkpoint
