#include "ops/repair/repair_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "pipeline/writer.h"

namespace checkpoint {
namespace {

// A file's key includes its size and modification time, so that the log stops applying once
// anything else writes to the file. The repair's own writes change those too, so a file that is
// being mended has one of these markers in their place.
constexpr std::string_view kBeingWritten = "written";
constexpr std::string_view kBeingLinked = "linked";

// Whether the file's blocks are logged. Copied files are too small to be worth it. Files in other
// folders are left out because only the directory itself is synced before the log is.
bool is_logged(FileRole role, const std::string& name) {
  return role != FileRole::kCopy && is_in_root(name);
}

DoneBlock log_entry(const BlockState& state) {
  return {state.block.file, state.block.number, state.digests};
}

}  // namespace

RepairLog::RepairLog(FileSystem& fs, Path folder, const Target& target, const Tuning& tuning,
                     bool dry_run)
    : fs_(fs),
      folder_(std::move(folder)),
      target_(target),
      tuning_(tuning),
      is_off_(dry_run),
      logged_survey_(blank_survey(target)),
      sources_identity_(
          Plan{.sources = target.plan.sources, .block_bytes = target.plan.block_bytes}.identity()) {
  Journal earlier = read_journal(fs, folder_ / kRepairLogName).value_or(Journal());
  if (earlier.header.plan != sources_identity_) earlier = {};
  const std::set<std::string> earlier_keys(earlier.header.files.begin(),
                                           earlier.header.files.end());
  for (std::size_t file = 0; file < target.plan.files.size(); ++file)
    files_.push_back(identify(file, earlier_keys));
  apply_earlier_log(earlier);
  start_journal(correct_blocks(logged_survey_));
}

std::string RepairLog::key_of(std::size_t file, const Path& path, std::string_view state) const {
  const OutputFile& planned = target_.plan.files[file];
  std::string facts = fmt::format("{}\n{}\n", base_name(path), state);
  for (std::size_t i = 0; i < planned.layout.regions.size(); ++i) {
    const Region& region = planned.layout.regions[i];
    facts += fmt::format("{} {:d} {}\n", region.bytes, comes_from_donor(planned, i), region.name);
  }
  return hex_digest_of(facts);
}

RepairLog::LoggedFile RepairLog::identify(std::size_t file,
                                          const std::set<std::string>& earlier_keys) const {
  const OutputFile& planned = target_.plan.files[file];
  const auto& [path, info, in_place] = target_.existing[file];
  if (path.empty() || !is_logged(planned.layout.role, planned.layout.name)) return {};
  const bool is_link = is_linked_to_source(target_.plan, file, info);
  std::string key = key_of(file, path, is_link ? kBeingLinked : kBeingWritten);
  if (earlier_keys.contains(key))
    return {.key = std::move(key), .path = path, .is_being_mended = true};
  return {key_of(file, path, fmt::format("{} {}", info.size, info.modified_ns)), path};
}

void RepairLog::apply_earlier_log(const Journal& earlier) {
  std::map<std::pair<std::string_view, std::size_t>, const BlockDigests*> logged;
  for (const DoneBlock& done : earlier.blocks) {
    if (done.file < earlier.header.files.size())
      logged[{earlier.header.files[done.file], done.number}] = &done.digests;
  }
  for (BlockState& state : logged_survey_) {
    const Block& block = state.block;
    const std::string& key = files_[block.file].key;
    const auto found = logged.find({key, block.number});
    if (key.empty() || found == logged.end() || found->second->size() != state.digests.size() ||
        block.offset + block.bytes > target_.existing[block.file].info.size) {
      continue;
    }
    const OutputFile& planned = target_.plan.files[block.file];
    for (const Segment& segment : segments_of(planned.layout, block.offset, block.bytes))
      state.segments.push_back(comes_from_donor(planned, segment.region)
                                   ? SegmentState::kEqualsDonor
                                   : SegmentState::kNotInDonor);
    state.digests = *found->second;
    resumed_bytes_ += block.bytes;
  }
}

bool RepairLog::is_probably_unwritten(const Block& block) const {
  const LoggedFile& file = files_[block.file];
  const bool is_part = file.path != folder_ / target_.plan.files[block.file].layout.name;
  return file.is_being_mended && is_part && block.number > 0;
}

std::vector<DoneBlock> RepairLog::correct_blocks(const Survey& survey) const {
  std::vector<DoneBlock> blocks;
  for (const BlockState& state : survey) {
    if (!state.is_wrong() && !files_[state.block.file].key.empty())
      blocks.push_back(log_entry(state));
  }
  return blocks;
}

void RepairLog::start_journal(const std::vector<DoneBlock>& durable) {
  JournalHeader header{.plan = sources_identity_, .version = 1};
  std::vector<Path> paths;
  for (const LoggedFile& file : files_) {
    header.files.push_back(file.key);
    paths.push_back(file.path);
  }
  journal_ =
      std::make_unique<JournalWriter>(fs_, folder_ / kRepairLogName, Journal{header, durable},
                                      std::move(paths), tuning_.commit_interval);
}

void RepairLog::note_examined(const BlockState& state) {
  if (is_off_ || state.is_wrong() || files_[state.block.file].key.empty()) return;
  journal_->add(log_entry(state));
  journal_->commit_if_due();
}

void RepairLog::note_mended(const BlockState& state) {
  if (is_off_ || !files_[state.block.file].is_being_mended) return;
  journal_->add(log_entry(state));
  journal_->commit_if_due();
}

void RepairLog::abandon() {
  is_off_ = true;
  remove_repair_log(fs_, folder_);
}

void RepairLog::begin_mending(const Steps& steps, const Survey& survey) {
  if (is_off_) return;
  const bool is_on_disk = fs_.info(folder_ / kRepairLogName, Links::kKeep).exists();
  if (is_on_disk) journal_->commit();
  std::vector<DoneBlock> correct = correct_blocks(survey);
  std::set<std::size_t> recreated;
  for (std::size_t file = 0; file < steps.files.size(); ++file) {
    const FileStep& step = steps.files[file];
    const FileAction action = step.action;
    if (!is_logged(target_.plan.files[file].layout.role, step.name) || action == FileAction::kNone)
      continue;
    // Where a whole new file replaces an old one, a rerun examines the old one again, so the new
    // one's blocks are not logged.
    if ((action == FileAction::kWrite || action == FileAction::kLink) && !step.base.path.empty()) {
      files_[file].is_being_mended = false;
      continue;
    }
    const Path path = step.working_path(folder_);
    files_[file] = {
        .key = key_of(file, path, action == FileAction::kLink ? kBeingLinked : kBeingWritten),
        .path = path,
        .is_being_mended = true};
    if (action == FileAction::kWrite) recreated.insert(file);
  }
  std::erase_if(correct, [&](const DoneBlock& done) { return recreated.contains(done.file); });
  if (is_on_disk) {
    // Replace the log at once: the old one may list blocks of a file that is about to be recreated.
    start_journal(correct);
    journal_->publish();
    return;
  }
  start_journal({});
  for (DoneBlock& done : correct) journal_->add(std::move(done));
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
