#include "ops/repair/repair_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace checkpoint {
namespace {

// The state of any other file is its size and time, which tell if something else writes to it.
constexpr std::string_view kBeingWritten = "written";
constexpr std::string_view kBeingLinked = "linked";

// Copies are small, and only the directory's own names are synced with the log.
bool is_logged(const FileLayout& layout) {
  return layout.role != FileRole::kCopy && is_in_root(layout.name);
}

}  // namespace

RepairLog::RepairLog(FileSystem& fs, Path folder, const Target& target, Survey& survey,
                     const Tuning& tuning)
    : fs_(fs),
      folder_(std::move(folder)),
      target_(target),
      survey_(survey),
      tuning_(tuning),
      sources_(
          Plan{.sources = target.plan.sources, .block_bytes = target.plan.block_bytes}.identity()) {
  Journal earlier = read_journal(fs, folder_ / kRepairLogName).value_or(Journal());
  if (earlier.header.plan != sources_) earlier = {};
  for (std::size_t file = 0; file < target.plan.files.size(); ++file)
    files_.push_back(identify(file, earlier.header.files));
  recall(earlier);
  start_keeper(right_blocks());
}

std::string RepairLog::key_of(std::size_t file, const Path& path, std::string_view state) const {
  const OutputFile& planned = target_.plan.files[file];
  std::string facts = fmt::format("{}\n{}\n", path.filename().string(), state);
  for (std::size_t i = 0; i < planned.layout.regions.size(); ++i) {
    const Region& region = planned.layout.regions[i];
    facts += fmt::format("{} {:d} {}\n", region.bytes, is_dictated(planned, i), region.name);
  }
  return hex_digest_of(facts);
}

RepairLog::LoggedFile RepairLog::identify(std::size_t file,
                                          const std::vector<std::string>& earlier_keys) const {
  const OutputFile& planned = target_.plan.files[file];
  const auto& [path, info, in_place] = target_.existing[file];
  if (path.empty() || !is_logged(planned.layout)) return {};
  const bool is_link = planned.identical_source &&
                       info.is_same_as(target_.plan.sources[*planned.identical_source].info);
  std::string key = key_of(file, path, is_link ? kBeingLinked : kBeingWritten);
  if (std::ranges::count(earlier_keys, key) > 0) return {std::move(key), path, true};
  return {key_of(file, path, fmt::format("{} {}", info.size, info.modified_ns)), path};
}

void RepairLog::recall(const Journal& earlier) {
  std::map<std::pair<std::string_view, std::size_t>, const BlockDigests*> logged;
  for (const DoneBlock& done : earlier.blocks) {
    if (done.file < earlier.header.files.size())
      logged[{earlier.header.files[done.file], done.number}] = &done.digests;
  }
  for (BlockSurvey& each : survey_.blocks) {
    const Block& block = each.block;
    const LoggedFile& file = files_[block.file];
    // Most of a part file that the log lacks is still holes. The mender compares as it goes.
    const bool is_part = file.path != folder_ / target_.plan.files[block.file].layout.name;
    if (file.is_being_mended && is_part && block.number > 0) each.is_due = false;
    const auto found = logged.find({file.key, block.number});
    BlockDigests& digests = survey_.checksums.files[block.file].blocks[block.number];
    if (file.key.empty() || found == logged.end() || found->second->size() != digests.size() ||
        block.offset + block.bytes > target_.existing[block.file].info.size) {
      continue;
    }
    const OutputFile& planned = target_.plan.files[block.file];
    for (const Segment& segment : segments_of(planned.layout, block.offset, block.bytes))
      each.verdicts.push_back(is_dictated(planned, segment.region) ? Verdict::kSame
                                                                   : Verdict::kUnknown);
    digests = *found->second;
    each.is_due = false;
    resumed_bytes_ += block.bytes;
  }
}

DoneBlock RepairLog::entry_for(const Block& block) const {
  return {block.file, block.number, survey_.checksums.files[block.file].blocks[block.number]};
}

std::vector<DoneBlock> RepairLog::right_blocks() const {
  std::vector<DoneBlock> blocks;
  for (const BlockSurvey& each : survey_.blocks) {
    if (!each.is_wrong() && !files_[each.block.file].key.empty())
      blocks.push_back(entry_for(each.block));
  }
  return blocks;
}

void RepairLog::start_keeper(const std::vector<DoneBlock>& durable) {
  JournalHeader header{sources_};
  std::vector<Path> paths;
  for (const LoggedFile& file : files_) {
    header.files.push_back(file.key);
    paths.push_back(file.path);
  }
  keeper_ = std::make_unique<JournalKeeper>(fs_, folder_ / kRepairLogName, header, std::move(paths),
                                            durable, tuning_.commit_interval);
}

void RepairLog::note_compared(const BlockSurvey& compared) {
  if (compared.is_wrong() || files_[compared.block.file].key.empty()) return;
  keeper_->add(entry_for(compared.block));
  keeper_->commit_if_due();
}

void RepairLog::note_mended(const Block& block) {
  if (!files_[block.file].is_being_mended) return;
  keeper_->add(entry_for(block));
  keeper_->commit_if_due();
}

void RepairLog::begin_mending(const std::vector<FileStep>& steps) {
  const bool is_on_disk = fs_.info(folder_ / kRepairLogName, Links::kKeep).exists();
  if (is_on_disk) keeper_->commit();
  std::vector<DoneBlock> right = right_blocks();
  for (std::size_t file = 0; file < steps.size(); ++file) {
    const FileLayout& layout = target_.plan.files[file].layout;
    const Treatment treatment = steps[file].treatment;
    const bool from_nothing = treatment == Treatment::kWrite || treatment == Treatment::kLink;
    if (!is_logged(layout) || treatment == Treatment::kNone) continue;
    // A rerun compares with the file that is being replaced, and not with its successor.
    if (from_nothing && !target_.existing[file].path.empty()) {
      files_[file].is_being_mended = false;
      continue;
    }
    const Path path = treatment == Treatment::kPatch ? folder_ / layout.name
                                                     : temporary_name(folder_ / layout.name);
    files_[file] = {
        key_of(file, path, treatment == Treatment::kLink ? kBeingLinked : kBeingWritten), path,
        true};
    if (treatment == Treatment::kWrite)
      std::erase_if(right, [&](const DoneBlock& done) { return done.file == file; });
  }
  if (is_on_disk) {
    // Now, so that it no longer vouches for a file that is about to be made again.
    start_keeper(right);
    keeper_->publish();
    return;
  }
  start_keeper({});
  for (DoneBlock& done : right) keeper_->add(std::move(done));
}

void remove_repair_log(FileSystem& fs, const Path& folder) {
  const Path path = folder / kRepairLogName;
  for (const Path& file : {temporary_name(path), path}) {
    if (!fs.info(file, Links::kKeep).exists()) continue;
    fs.remove(file);
    fs.sync_directory(folder);
  }
}

}  // namespace checkpoint
