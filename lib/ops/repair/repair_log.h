// A log of the blocks that a repair has found correct or has written, so that a rerun after an
// interruption need not read them again.
//
// A rerun may plan other files, or the same files in another order, so the log identifies each file
// by a key and not by its position. The log file is created at the first commit, so a short repair
// never writes one. See docs/formats.md.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ops/repair/steps.h"
#include "pipeline/journal_writer.h"

namespace checkpoint {

class RepairLog {
 public:
  // Reads an earlier run's log, if there is one. A dry run never writes one.
  RepairLog(FileSystem& fs, Path folder, const Target& target, const Tuning& tuning, bool dry_run);

  // A survey of the target in which only the blocks listed in the earlier log count as examined.
  [[nodiscard]] const Survey& logged_survey() const { return logged_survey_; }
  [[nodiscard]] std::uint64_t resumed_bytes() const { return resumed_bytes_; }
  // Whether the block is in a .part file that the earlier run was writing. Unless that run logged
  // it, such a block is most likely a hole, and not worth examining. Skipping it is safe, because
  // the mender compares every block before writing it.
  [[nodiscard]] bool is_probably_unwritten(const Block& block) const;

  // Both may be called from any thread.
  void note_examined(const BlockState& state);
  void note_mended(const BlockState& state);

  // Removes the log, and keeps none from now on. A rerun then examines every block again.
  void abandon();

  // Switches the log to the files that the repair will write. Call it before any file is changed.
  void begin_mending(const Steps& steps, const Survey& survey);

 private:
  struct LoggedFile {
    std::string key;  // empty if the file's blocks are not logged
    Path path;
    bool is_being_mended = false;
  };

  [[nodiscard]] std::string key_of(std::size_t file, const Path& path,
                                   std::string_view state) const;
  [[nodiscard]] LoggedFile identify(std::size_t file,
                                    const std::set<std::string>& earlier_keys) const;
  void apply_earlier_log(const Journal& earlier);
  [[nodiscard]] std::vector<DoneBlock> correct_blocks(const Survey& survey) const;
  void start_journal(const std::vector<DoneBlock>& durable);

  FileSystem& fs_;
  Path folder_;
  const Target& target_;
  const Tuning& tuning_;
  bool is_off_;
  Survey logged_survey_;
  std::string sources_identity_;
  std::vector<LoggedFile> files_;
  std::unique_ptr<JournalWriter> journal_;
  std::uint64_t resumed_bytes_ = 0;
};

// The removal is synced: a log that reappeared after a crash would hide later damage from the next
// repair.
void remove_repair_log(FileSystem& fs, const Path& folder);

}  // namespace checkpoint
