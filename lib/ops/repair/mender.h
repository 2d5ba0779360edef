// Carries out a repair's steps on the data files. No file is replaced before `install`. Until then
// an existing file is at most patched with correct bytes or, if it is too short, renamed to
// NAME.part to be completed.
#pragma once

#include "ops/repair/recorded_digests.h"
#include "ops/repair/repair_log.h"
#include "pipeline/output_files.h"

namespace checkpoint {

class Mender {
 public:
  Mender(FileSystem& fs, Path folder, const Target& target, const Steps& steps)
      : fs_(fs), folder_(std::move(folder)), target_(target), steps_(steps) {}

  // Patches files in place, and writes new files durably under their temporary names. Returns
  // `survey`, updated for the blocks that were read. A block of the download that contradicts
  // `recorded` is not written; the caller finds it in the returned survey.
  Survey write(Survey survey, const RecordedDigests& recorded, RepairLog& log,
               const Controls& controls, const Tuning& tuning);
  // Renames the new files to their final names, durably.
  void install();
  // Removes the files that were written from scratch; a short file that was being completed stays
  // as NAME.part. Call it in place of `install` if the download turns out to be the wrong one.
  void discard();

 private:
  struct WorkingFile {
    ExistingFile base;
    Creation creation = Creation::kAllocated;
  };

  WorkingFile prepare(std::size_t file);
  void sync_files();
  void put_aside(const Path& path, std::string_view suffix);

  FileSystem& fs_;
  Path folder_;
  const Target& target_;
  const Steps& steps_;
};

}  // namespace checkpoint
