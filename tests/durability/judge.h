// Checks the invariants that a disk must satisfy wherever a run was stopped. Each check throws
// Violation if one is broken.
#pragma once

#include <map>
#include <set>
#include <stdexcept>

#include "checkpoint/controls.h"
#include "durability/scenarios.h"
#include "support/watched_file_system.h"

namespace checkpoint::test {

struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Whether the call writes tensor data, as opposed to an index, a log or a copied file.
bool writes_data(const Call& call);

// Caches the disk states that have passed, since many faults leave the same state.
class Judge {
 public:
  // Runs the scenario once without faults, to record its calls and its correct result.
  explicit Judge(Scenario scenario);

  [[nodiscard]] const Scenario& scenario() const { return scenario_; }
  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }
  [[nodiscard]] std::uint64_t total_work() const { return total_work_; }
  // How many bytes of work the call represents, for measuring how much a rerun repeats. For a
  // repair that is the bytes written, since it also reads just to compare. For other tasks it is
  // the bytes read, since a linked or cloned file is read but never written.
  [[nodiscard]] std::uint64_t work_of(const Call& call) const;
  [[nodiscard]] std::size_t disks_passed() const { return passed_.size(); }

  // Runs the scenario's command on `fs`, which should hold the scenario's starting disk.
  Report run(MemoryFileSystem& fs, const Watcher& watcher, const Controls& controls = {}) const;

  // Checks the disk of a stopped run: the source is untouched, the output is either complete or
  // recognizably unfinished, and both the original command and ft-verify's fix complete it.
  void check_stopped(const MemoryDisk& disk);
  // Checks that running `command` on `disk` gives the same bytes as the run without faults. Returns
  // the work that it did, as `work_of` counts it, or 0 if it wrote nothing.
  std::uint64_t check_completes(const MemoryDisk& disk, const std::string& command);
  // Checks that the disk holds the correct result, and that it would survive a power cut.
  void check_finished(const MemoryDisk& disk) const;

 private:
  // Returns the fix that ft-verify gives, if any.
  std::string check_conversion(MemoryFileSystem& fs) const;
  // Checks that the disk holds either the old files or the new.
  void check_old_or_new(const MemoryFileSystem& fs) const;
  void check_repair(MemoryFileSystem& fs) const;
  void check_undo_restores(const MemoryDisk& disk) const;
  void check_half_undone(MemoryFileSystem& fs) const;
  void check_right_bytes_kept(const MemoryFileSystem& fs, const std::string& path) const;

  Scenario scenario_;
  MemoryFileSystem start_;
  MemoryFileSystem end_;
  Snapshot before_;
  Snapshot after_;
  std::vector<Call> calls_;
  std::uint64_t total_work_ = 0;
  std::set<std::string> passed_;
  std::map<std::string, std::uint64_t> completed_;
};

}  // namespace checkpoint::test
