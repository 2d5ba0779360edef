// Carries out a repair's steps on the data files. Until `install`, every name in the directory
// still means the file that it did, and that file has at most gained right bytes.
#pragma once

#include "ops/repair/recorded_digests.h"
#include "ops/repair/repair_log.h"
#include "pipeline/output_files.h"

namespace checkpoint {

class Mender {
 public:
  Mender(FileSystem& fs, Path folder, const Target& target, const Steps& steps)
      : fs_(fs), folder_(std::move(folder)), target_(target), steps_(steps) {}

  // Patches in place, and writes new files durably under their temporary names. Returns `survey`
  // with the blocks that it read filled in. It does not write those that contradict `recorded`.
  Survey write(Survey survey, const RecordedDigests& recorded, RepairLog& log,
               const Controls& controls, const Tuning& tuning);
  // Gives the new files their names, durably.
  void install();
  // Removes the new files, if they turn out to come from the wrong source.
  void discard();

 private:
  struct WorkingFile {
    Existing base;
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
