#include "ops/repair/mender.h"

#include <set>

namespace checkpoint {

Mender::WorkingFile Mender::prepare(std::size_t file) {
  const FileStep& step = steps_.files[file];
  if (!step.is_new()) return {step.base};
  const Path path = step.working_path(folder_);
  if (step.action == FileAction::kComplete) {
    if (step.base.path != path) fs_.rename(step.base.path, path);
    // Make the rename durable before the file grows. Otherwise a crash could leave the file under
    // its final name with the right size, but full of holes.
    fs_.sync_directory(parent_of(path));
    allocate(OpenFile(fs_, path, Access::kUpdate), target_.plan.files[file].layout.size());
    return {{path, step.base.info}};
  }
  make_directories(fs_, parent_of(path));
  fs_.remove(path);
  const TableMode mode = step.action == FileAction::kLink ? TableMode::kLink : TableMode::kCopy;
  return {step.base, create_file(fs_, path, target_.plan, file, mode)};
}

// Truncates patched files that are too long, and syncs. Files that needed no change are synced too,
// since an interrupted run may have patched them without syncing.
void Mender::sync_files() {
  for (std::size_t file = 0; file < steps_.files.size(); ++file) {
    const FileStep& step = steps_.files[file];
    if (step.action == FileAction::kKeepEdited) continue;
    const bool patched = step.action == FileAction::kPatch;
    const OpenFile opened(fs_, step.working_path(folder_),
                          patched ? Access::kUpdate : Access::kRead);
    if (const std::uint64_t size = target_.plan.files[file].layout.size();
        patched && step.base.info.size > size) {
      // The wrong size may be the only sign that the file is damaged, so the correct bytes must be
      // on disk before it is truncated.
      opened->sync();
      opened->resize(size);
    }
    opened->sync();
  }
}

Survey Mender::write(Survey survey, const RecordedDigests& recorded, RepairLog& log,
                     const Context& context) {
  log.begin_mending(steps_, survey);
  std::vector<WorkingFile> files;
  for (std::size_t file = 0; file < steps_.files.size(); ++file) files.push_back(prepare(file));
  fs_.sync_directory(folder_);  // the log is about to list blocks of the files under these names

  const auto needs_writing = [&](const BlockState& state) {
    const FileAction action = steps_.files[state.block.file].action;
    if (action == FileAction::kWrite || action == FileAction::kLink) return true;
    return state.is_wrong() && (action == FileAction::kPatch || action == FileAction::kComplete);
  };
  examine_blocks(target_, survey, needs_writing, "repairing", context,
                 [&](BlockState& state, BlockBuffers& buffers) {
                   const Block& block = state.block;
                   const Bytes bytes = compare_block(fs_, target_, files[block.file].base, buffers,
                                                     state, recorded.binding_digests(block));
                   if (!recorded.refuted_tensors(state).empty()) return;
                   // Test `needs_writing` again: a block that had not been examined may have turned
                   // out to be correct.
                   if (files[block.file].creation == Creation::kAllocated && needs_writing(state))
                     write_block(fs_, steps_.files[block.file].working_path(folder_), block.offset,
                                 bytes);
                   check_stop(context);
                   log.note_mended(state);
                 });
  sync_files();
  target_.plan.require_sources_unchanged();
  return survey;
}

void Mender::put_aside(const std::string& name) {
  const Path path = folder_ / name;
  fs_.rename(path, folder_ / backup_.set_aside.at(name));
  fs_.sync_directory(parent_of(path));  // before the new file takes the name
}

void Mender::install() {
  const std::set<std::string> retired(target_.misleading_files.begin(),
                                      target_.misleading_files.end());
  for (const std::string& name : retired) put_aside(name);
  std::set<Path> folders = {folder_};
  for (const FileStep& step : steps_.files) {
    const Path path = folder_ / step.name;
    if (step.action != FileAction::kKeepEdited) folders.insert(parent_of(path));
    if (!step.is_new()) continue;
    if (backup_.set_aside.contains(step.name) && !retired.contains(step.name)) put_aside(step.name);
    fs_.rename(step.working_path(folder_), path);
  }
  for (const Path& folder : folders) fs_.sync_directory(folder);
}

void Mender::retire_unused_shards() {
  for (const std::string& name : target_.unused_shards) put_aside(name);
}

void Mender::discard() {
  for (const FileStep& step : steps_.files) {
    if (step.is_new() && step.action != FileAction::kComplete)
      fs_.remove(step.working_path(folder_));
  }
}

}  // namespace checkpoint
