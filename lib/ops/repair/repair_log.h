// The blocks that a repair has found or made right, so that a rerun need not read them again.
//
// A rerun may plan other files in another order, so the log knows each file by a key of its own.
// It appears with the first commit: a short repair leaves none. See docs/formats.md.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/repair/steps.h"

namespace checkpoint {

class RepairLog {
 public:
  // Enters in `survey` what an earlier run has settled.
  RepairLog(FileSystem& fs, Path folder, const Target& target, Survey& survey,
            const Tuning& tuning);

  [[nodiscard]] std::uint64_t resumed_bytes() const { return resumed_bytes_; }

  // Both are for any thread, once the survey has the block's digests.
  void note_compared(const BlockSurvey& compared);
  void note_mended(const Block& block);

  // Before any file is changed.
  void begin_mending(const std::vector<FileStep>& steps);

 private:
  struct LoggedFile {
    std::string key;  // empty if nothing of it is logged
    Path path;
    bool is_being_mended = false;
  };

  [[nodiscard]] std::string key_of(std::size_t file, const Path& path,
                                   std::string_view state) const;
  [[nodiscard]] LoggedFile identify(std::size_t file,
                                    const std::vector<std::string>& earlier_keys) const;
  void recall(const Journal& earlier);
  [[nodiscard]] DoneBlock entry_for(const Block& block) const;
  [[nodiscard]] std::vector<DoneBlock> right_blocks() const;
  void start_keeper(const std::vector<DoneBlock>& durable);

  FileSystem& fs_;
  Path folder_;
  const Target& target_;
  Survey& survey_;
  const Tuning& tuning_;
  std::string sources_;
  std::vector<LoggedFile> files_;
  std::unique_ptr<JournalKeeper> keeper_;
  std::uint64_t resumed_bytes_ = 0;
};

// Durably, since a log that came back would hide later damage from the next repair.
void remove_repair_log(FileSystem& fs, const Path& folder);

}  // namespace checkpoint
