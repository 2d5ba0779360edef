// What must hold of a disk wherever a run stopped. Each check throws Flaw.
#pragma once

#include <map>
#include <set>
#include <stdexcept>

#include "checkpoint/controls.h"
#include "durability/scenarios.h"
#include "support/watched_file_system.h"

namespace checkpoint::test {

struct Flaw : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Whether this writes tensors, and not a record or a companion.
bool writes_data(const Call& call);

// Remembers the disks that it has passed, since many faults leave the same one.
class Judge {
 public:
  // Makes the undisturbed run.
  explicit Judge(Scenario scenario);

  [[nodiscard]] const Scenario& scenario() const { return scenario_; }
  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }
  [[nodiscard]] std::uint64_t total_work() const { return total_work_; }
  // The bytes of blocks that this call moves. A repair also reads to compare, so only its writes
  // count; a link or a clone is not written, so otherwise the reads do.
  [[nodiscard]] std::uint64_t work_of(const Call& call) const;
  [[nodiscard]] std::size_t disks_passed() const { return passed_.size(); }

  // Runs the scenario's command on `fs`, which should hold its start.
  Report run(MemoryFileSystem& fs, const Watcher& watcher, const Controls& controls = {}) const;

  // The source is untouched, the output is whole or plainly not, and both the same command and
  // the one that ft-verify gives complete it.
  void check_stopped(const MemoryDisk& disk);
  // The command ends in the undisturbed run's bytes. Returns its work, or 0 if it wrote nothing.
  std::uint64_t check_completes(const MemoryDisk& disk, const std::string& command);
  // The result is there, and a power cut would not take it away.
  void check_finished(const MemoryDisk& disk) const;

 private:
  // Returns the fix that ft-verify gives, if any.
  std::string check_conversion(MemoryFileSystem& fs) const;
  void check_pack(const MemoryFileSystem& fs) const;
  void check_repair(MemoryFileSystem& fs) const;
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
