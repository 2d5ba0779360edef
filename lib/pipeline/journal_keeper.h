// Enters finished blocks in a journal, each only once its bytes are safely on disk.
#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "formats/ftw/journal.h"

namespace checkpoint {

class JournalKeeper {
 public:
  // Touches nothing. `files` are where the blocks lie, and those `done` are durable already.
  JournalKeeper(FileSystem& fs, Path path, const JournalHeader& header, std::vector<Path> files,
                const std::vector<DoneBlock>& done, std::chrono::milliseconds interval);

  // Replaces any earlier journal. The first commit does it otherwise.
  void publish();

  // These two are for any thread.
  void add(DoneBlock block);
  void commit_if_due();

  // Once no other thread is at work.
  void commit();

 private:
  using Clock = std::chrono::steady_clock;

  FileSystem& fs_;
  Path path_;
  std::vector<Path> files_;
  std::string opening_;
  std::chrono::milliseconds interval_;

  std::mutex pending_mutex_;
  std::vector<DoneBlock> pending_;  // not yet known to be durable

  std::mutex commit_mutex_;
  std::uint64_t bytes_ = 0;  // of the journal; 0 until it is published
  Clock::time_point last_commit_ = Clock::now();
  bool sync_failed_ = false;
};

}  // namespace checkpoint
