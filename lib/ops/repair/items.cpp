#include "ops/repair/items.h"

#include <algorithm>
#include <mutex>

namespace checkpoint {
namespace {

// What the headers show of each item.
Items planned_items(const Target& target) {
  std::set<std::pair<std::uint64_t, std::uint64_t>> donor_inodes;
  for (const SourceFile& source : target.plan.sources) {
    if (source.info().exists()) donor_inodes.emplace(source.info().device, source.info().inode);
  }
  Items items;
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    const OutputFile& file = target.plan.files[i];
    const FileInfo& info = target.existing[i].info;
    // An empty file has no region.
    if (file.layout.role == FileRole::kCopy) items[file.layout.name].role = FileRole::kCopy;
    for (std::size_t region = 0; region < file.fills.size(); ++region) {
      const std::string* name = item_name(file.layout, file.layout.regions[region]);
      if (name == nullptr) continue;
      Item& item = items[*name];
      const Fill& fill = file.fills[region];
      item.role = file.layout.role;
      item.is_offered = fill.content != nullptr;
      item.is_shared |= info.exists() && donor_inodes.contains({info.device, info.inode});
      if (fill.content && fill.skip == 0) item.sources.merge(fill.content->sources());
    }
  }
  return items;
}

// A plan of the recorded files, in which only the tensors in `contents` are filled in.
Plan plan_recorded_files(const Plan& target, const Checksums& stored,
                         std::map<std::string_view, Fill> contents) {
  std::map<std::string_view, std::uint64_t> recorded_bytes;
  for (const FileChecksums& file : stored.files) {
    for (const Region& region : file.layout.regions) {
      if (region.kind == RegionKind::kTensor) recorded_bytes[region.name] += region.bytes;
    }
  }
  std::erase_if(contents, [&](const auto& entry) {
    return recorded_bytes[entry.first] != entry.second.content->size();
  });
  Plan plan{.sources = target.sources, .block_bytes = stored.block_bytes};
  for (const FileChecksums& file : stored.files) {
    OutputFile& planned = plan.files.emplace_back(OutputFile{file.layout});
    for (const Region& region : file.layout.regions) {
      const auto next =
          region.kind == RegionKind::kTensor ? contents.find(region.name) : contents.end();
      planned.fills.push_back(next == contents.end() ? Fill() : next->second);
      if (next != contents.end()) next->second.skip += region.bytes;
    }
  }
  return plan;
}

std::vector<Block> blocks_with_content(const Plan& plan) {
  std::vector<Block> blocks;
  for (std::size_t i = 0; i < plan.files.size(); ++i)
    append_blocks(blocks, i, plan.files[i].layout.size(), plan.block_bytes);
  std::erase_if(blocks, [&](const Block& block) {
    const OutputFile& file = plan.files[block.file];
    return std::ranges::none_of(
        segments_of(file.layout, block.offset, block.bytes),
        [&](const Segment& segment) { return file.fills[segment.region].content != nullptr; });
  });
  return blocks;
}

}  // namespace

const std::string* item_name(const FileLayout& layout, const Region& region) {
  if (!has_grounds(layout, region)) return nullptr;
  return layout.role == FileRole::kCopy ? &layout.name : &region.name;
}

Items list_items(const Target& target, const RecordedDigests& recorded, const Survey& survey) {
  Items items = planned_items(target);
  std::set<std::string_view> undecided;
  for (const BlockState& state : survey) {
    const Block& block = state.block;
    const FileLayout& layout = target.plan.files[block.file].layout;
    const std::vector<Segment> segments = segments_of(layout, block.offset, block.bytes);
    const std::vector<RecordedDigest> digests = recorded.all_of(block);
    for (std::size_t i = 0; i < segments.size(); ++i) {
      const std::string* name = item_name(layout, layout.regions[segments[i].region]);
      if (name == nullptr) continue;
      Item& item = items.find(*name)->second;
      const RecordedDigest& record = digests[i];
      const bool is_examined = !state.segments.empty();
      item.is_wrong |= !is_examined || needs_mending(state.segments[i]);
      item.differs_throughout |= is_examined && state.segments[i] == SegmentState::kDiffers;
      if (record.digest == nullptr || (!is_examined && !record.binds)) {
        undecided.insert(*name);
        continue;
      }
      item.recorded = record.grounds;
      item.is_bound = record.binds;
      // The mender writes no segment that contradicts a binding digest, examined or not.
      item.matches_record =
          item.matches_record != false && (!is_examined || *record.digest == state.digests[i]);
    }
  }
  for (const std::string_view name : undecided) {
    Item& item = items.find(name)->second;
    if (item.is_proven()) item.matches_record.reset();
  }
  // A copied file of another size has no segment in common with its record.
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    const FileLayout& layout = target.plan.files[i].layout;
    const FileChecksums* file = recorded.file(i);
    if (layout.role != FileRole::kCopy || file == nullptr || file->layout == layout) continue;
    Item& item = items[layout.name];
    item.recorded = file->weakest_grounds().value_or(Grounds::kDownload);
    item.matches_record = false;
  }
  return items;
}

void check_against_other_records(const Target& target, const Checksums& stored,
                                 const RecordedDigests& recorded, const Controls& controls,
                                 const Tuning& tuning, Items& items) {
  std::map<std::string_view, Fill> contents;
  for (const OutputFile& file : target.plan.files) {
    for (std::size_t i = 0; i < file.fills.size(); ++i) {
      const Region& region = file.layout.regions[i];
      if (region.kind == RegionKind::kTensor && file.fills[i].content &&
          !items.at(region.name).matches_record)
        contents[region.name] = {file.fills[i].content};
    }
  }
  if (contents.empty()) return;
  const Plan plan = plan_recorded_files(target.plan, stored, std::move(contents));
  const std::vector<Block> blocks = blocks_with_content(plan);
  if (blocks.empty()) return;
  std::mutex mutex;
  for_each_block(
      plan, {"comparing", blocks, tuning.threads}, controls,
      [&](std::size_t place, BlockBuffers& buffers) {
        const Block& block = blocks[place];
        const FileChecksums& file = stored.files[block.file];
        const BlockDigests found = digest_block(file.layout, block.offset, buffers.gather(block));
        const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
        const std::scoped_lock lock(mutex);
        for (std::size_t i = 0; i < segments.size(); ++i) {
          const std::size_t region = segments[i].region;
          if (!plan.files[block.file].fills[region].content) continue;
          Item& item = items.at(file.layout.regions[region].name);
          item.recorded = file.grounds[region];
          item.is_bound = recorded.binds(file.grounds[region]);
          item.matches_record =
              item.matches_record != false && found[i] == file.blocks[block.number][i];
        }
      });
}

}  // namespace checkpoint
