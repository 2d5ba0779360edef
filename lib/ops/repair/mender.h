// Carries out a repair's steps on the data files. Until `install`, every name in the directory
// still means what it did, or has only gained right bytes.
#pragma once

#include "ops/repair/identity.h"
#include "ops/repair/repair_log.h"

namespace checkpoint {

class Mender {
 public:
  Mender(FileSystem& fs, Path folder, Target& target, const std::vector<FileStep>& steps,
         Survey& survey)
      : fs_(fs), folder_(std::move(folder)), target_(target), steps_(steps), survey_(survey) {}

  // Patches in place, and writes new files durably under their temporary names. Completes the
  // survey's digests. A block that `identity` objects to is left as it is.
  void write(const Identity& identity, RepairLog& log, const Controls& controls,
             const Tuning& tuning);
  // Gives the new files their names, durably.
  void install();
  // Removes the new files, if they turn out to come from the wrong source.
  void discard();

 private:
  [[nodiscard]] Path final_path(std::size_t file) const;
  [[nodiscard]] Path working_path(std::size_t file) const;
  [[nodiscard]] bool is_new(std::size_t file) const;
  [[nodiscard]] bool keeps_right_blocks(std::size_t file) const;
  void prepare(std::size_t file);
  // Whether the block is right now.
  bool mend(BlockMaker& maker, const Identity& identity, BlockSurvey& each);
  void sync_files();
  void put_aside(const Path& path, std::string_view suffix);

  FileSystem& fs_;
  Path folder_;
  Target& target_;
  std::vector<FileStep> steps_;
  Survey& survey_;
};

}  // namespace checkpoint
