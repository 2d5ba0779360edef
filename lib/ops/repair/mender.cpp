#include "ops/repair/mender.h"

#include <fmt/core.h>

namespace checkpoint {

Path Mender::final_path(std::size_t file) const {
  return folder_ / target_.plan.files[file].layout.name;
}

bool Mender::is_new(std::size_t file) const {
  const Treatment treatment = steps_[file].treatment;
  return treatment == Treatment::kComplete || treatment == Treatment::kWrite ||
         treatment == Treatment::kLink;
}

Path Mender::working_path(std::size_t file) const {
  return is_new(file) ? temporary_name(final_path(file)) : final_path(file);
}

void Mender::prepare(std::size_t file) {
  const OutputFile& planned = target_.plan.files[file];
  Treatment& treatment = steps_[file].treatment;
  Existing& existing = target_.existing[file];
  const Path path = working_path(file);
  if (treatment == Treatment::kComplete) {
    if (existing.path != path) fs_.rename(existing.path, path);
    existing.path = path;
    // Or after a crash it could be back under its name, at full size and full of holes.
    fs_.sync_directory(path.parent_path());
  } else {
    make_directories(fs_, path.parent_path());
    fs_.remove(path);
    if (treatment == Treatment::kLink &&
        fs_.hard_link(target_.plan.sources[planned.identical_source.value()].path, path))
      return;
    treatment = Treatment::kWrite;
  }
  const OpenFile opened(fs_, path,
                        treatment == Treatment::kWrite ? Access::kCreate : Access::kUpdate);
  opened->reserve(planned.layout.size());
  opened->resize(planned.layout.size());
}

bool Mender::keeps_right_blocks(std::size_t file) const {
  return steps_[file].treatment != Treatment::kWrite;
}

bool Mender::mend(BlockMaker& maker, const Identity& identity, BlockSurvey& each) {
  const Block& block = each.block;
  const Bytes bytes = maker.make(each, target_.existing[block.file]);
  FileChecksums& file = survey_.checksums.files[block.file];
  file.blocks[block.number] = digest_block(file.layout, block.offset, bytes);
  if (identity.objects_to(survey_, block)) return false;
  if (steps_[block.file].treatment != Treatment::kLink &&
      (each.is_wrong() || !keeps_right_blocks(block.file)))
    write_block_to(fs_, working_path(block.file), block.offset, bytes);
  return true;
}

// Those that were found right too: an interrupted run may have mended them in the cache only.
void Mender::sync_files() {
  for (std::size_t file = 0; file < steps_.size(); ++file) {
    if (steps_[file].treatment == Treatment::kKeepEdited) continue;
    const bool patched = steps_[file].treatment == Treatment::kPatch;
    const OpenFile opened(fs_, working_path(file), patched ? Access::kUpdate : Access::kRead);
    if (patched && target_.existing[file].info.size > target_.plan.files[file].layout.size()) {
      // Its size is all that marks it as faulty, so the right bytes must be on disk first.
      opened->sync();
      opened->resize(target_.plan.files[file].layout.size());
    }
    opened->sync();
  }
}

void Mender::write(const Identity& identity, RepairLog& log, const Controls& controls,
                   const Tuning& tuning) {
  log.begin_mending(steps_);
  for (std::size_t file = 0; file < steps_.size(); ++file) {
    if (is_new(file)) prepare(file);
  }
  fs_.sync_directory(folder_);  // the log is about to vouch for what these names hold
  std::vector<BlockSurvey*> blocks;
  Job job{.start = {"mending"}, .threads = tuning.threads};
  for (BlockSurvey& each : survey_.blocks) {
    const std::size_t file = each.block.file;
    const bool is_treated = is_new(file) || steps_[file].treatment == Treatment::kPatch;
    if (!is_treated || (!each.is_wrong() && keeps_right_blocks(file))) continue;
    blocks.push_back(&each);
    job.start.total_bytes += each.block.bytes;
  }
  job.tasks = blocks.size();
  SharedOperands shared(target_.plan.block_bytes);
  job.make_worker = [&]() -> Worker {
    return [&, maker = std::make_shared<BlockMaker>(fs_, target_, shared)](std::size_t task,
                                                                           Meter& meter) {
      const bool is_right = mend(*maker, identity, *blocks[task]);
      meter.advance(blocks[task]->block.bytes);
      check_stop(controls);
      if (is_right) log.note_mended(blocks[task]->block);
    };
  };
  run_job(job, controls);
  sync_files();
  for (const SourceFile& source : target_.plan.sources) require_unchanged(fs_, source);
}

void Mender::put_aside(const Path& path, std::string_view suffix) {
  Path aside = path.string() + std::string(suffix);
  for (int number = 2; fs_.info(aside, Links::kKeep).exists(); ++number) {
    aside = fmt::format("{}{}{}", path.string(), suffix, number);
  }
  fs_.rename(path, aside);
  fs_.sync_directory(path.parent_path());  // before its successor takes the name
}

void Mender::install() {
  for (const std::string& name : target_.retired) put_aside(folder_ / name, ".unused");
  std::set<Path> folders = {folder_};
  for (std::size_t file = 0; file < steps_.size(); ++file) {
    if (steps_[file].treatment != Treatment::kKeepEdited)
      folders.insert(final_path(file).parent_path());
    if (!is_new(file)) continue;
    if (steps_[file].keep_old)
      put_aside(final_path(file),
                target_.plan.files[file].layout.role == FileRole::kCopy ? ".edited" : ".unused");
    fs_.rename(working_path(file), final_path(file));
  }
  for (const Path& folder : folders) fs_.sync_directory(folder);
}

void Mender::discard() {
  for (std::size_t file = 0; file < steps_.size(); ++file) {
    if (is_new(file) && steps_[file].treatment != Treatment::kComplete)
      fs_.remove(working_path(file));
  }
}

}  // namespace checkpoint
