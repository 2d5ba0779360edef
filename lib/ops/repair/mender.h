// Carries out a repair's steps on the data files. No file is replaced before `install`. Until then
// an existing file is at most patched with correct bytes or, if it is too short, renamed to
// NAME.part to be completed.
#pragma once

#include "formats/ftw/undo_file.h"
#include "ops/repair/recorded_digests.h"
#include "ops/repair/repair_log.h"
#include "pipeline/writer.h"

namespace checkpoint {

class Mender {
 public:
  Mender(FileSystem& fs, Path folder, const Target& target, const Steps& steps,
         const UndoRecord& backup)
      : fs_(fs), folder_(std::move(folder)), target_(target), steps_(steps), backup_(backup) {}

  // Patches files in place, and writes new files durably under their temporary names. Returns
  // `survey`, updated for the blocks that were read. A block of the donor that contradicts
  // `recorded` is not written; the caller finds it in the returned survey.
  Survey write(Survey survey, const RecordedDigests& recorded, RepairLog& log,
               const Context& context);
  // Renames the new files to their final names, durably.
  void install();
  // Call it once the new index, which does not use these shards, is published.
  void retire_unused_shards();
  // Removes the files that were written from scratch; a short file that was being completed stays
  // as NAME.part. Call it in place of `install` if the donor turns out to be the wrong one.
  void discard();

 private:
  struct WorkingFile {
    ExistingFile base;
    Creation creation = Creation::kAllocated;
  };

  WorkingFile prepare(std::size_t file);
  void sync_files();
  void put_aside(const std::string& name);

  FileSystem& fs_;
  Path folder_;
  const Target& target_;
  const Steps& steps_;
  const UndoRecord& backup_;  // has the new name of each file that is put aside
};

}  // namespace checkpoint
