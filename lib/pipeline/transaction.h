// The steps by which a conversion or a packing makes its output, in the order that keeps every
// moment safe: lock, examine, log, write and sync, check, publish, and only then drop the log.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "io/file_system.h"
#include "pipeline/writer.h"

namespace checkpoint {

class Transaction {
 public:
  struct Steps {
    // Throws if the output may not be written. It is called if the folder had to be made, since
    // another run may have got there between the caller's own look and the lock.
    std::function<void()> examine_again;
    // Clears the way, once the journal marks the output as unfinished. May be empty.
    std::function<void()> prepare;
    // Calls `write`, and returns whether what was written may be published.
    std::function<bool(const std::function<void()>& write)> write_and_check;
    // Marks the output as complete, durably. Every file has been synced by then.
    std::function<void(Checksums)> publish;
  };

  // The lock is on `lock_file`, which is made for the purpose, or without one on the folder.
  Transaction(FileSystem& fs, Path folder, Path journal, Path lock_file = {})
      : fs_(fs),
        folder_(std::move(folder)),
        journal_(std::move(journal)),
        lock_file_(std::move(lock_file)) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  // Call it before examining the output. Does nothing if the folder does not exist yet. Throws
  // output.locked.
  void lock();

  // Makes and locks the folder, if `lock` found none.
  void claim(const Steps& steps);

  // Returns whether the output was published. If not, or if it throws, the output is unfinished.
  bool commit(Writer& writer, const Steps& steps, const Context& context);

  // For an output that a run published, but was then stopped.
  void remove_leftover_journal();

 private:
  FileSystem& fs_;
  Path folder_;
  Path journal_;
  Path lock_file_;
  std::unique_ptr<Lock> lock_;
};

// Running an operation on a model from the Hub again: at the same commit, and after wrong bytes.
struct PinnedSource {
  std::string source;  // what to open
  std::string asked;   // for JournalHeader::asked; empty unless the source is on the Hub
};

// If the journal at that path is of a run that was given the same address, the source is that run's
// commit, wherever the branch has moved since. Otherwise it is `typed`.
PinnedSource pin_to_earlier_run(ReadOnlyFileSystem& fs, const std::string& typed,
                                const Path& journal);

// The file that the report shows to have arrived with wrong bytes, if any.
std::optional<std::string> wrongly_fetched_file(const Report& report);
void note_refetched(Report& report, const std::set<std::string>& files);

// Gives each file that failed its hash one more fetch. `rerun` must resume the run that gave
// `result`.
template <typename Result, typename Rerun>
void refetch_wrong_files(Result& result, bool is_from_hub, const Rerun& rerun) {
  // A value is inspected before its file's hash is known, so the transfer may have made the NaN.
  if (result.plan && is_from_hub && !result.report.ok() &&
      has_finding(result.report, code::kValuesNotFinite))
    result.report = rerun().report;
  std::set<std::string> refetched;
  while (const std::optional<std::string> file = wrongly_fetched_file(result.report)) {
    if (!result.plan || !refetched.insert(*file).second) return;
    result.report = rerun().report;
  }
  note_refetched(result.report, refetched);
}

}  // namespace checkpoint
