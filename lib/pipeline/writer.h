// Writes a plan's files durably, in a way that a later run can take up.
#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "pipeline/gatherer.h"
#include "pipeline/journal_keeper.h"
#include "pipeline/workers.h"

namespace checkpoint {

// Tests make these small, so that a tiny model has many blocks and commits, in a fixed order.
struct Tuning {
  std::uint64_t block_bytes = kDefaultBlockBytes;
  std::size_t threads = kIoThreads;
  std::chrono::milliseconds commit_interval{2000};
};

struct WriteOptions {
  Path folder;
  Path journal;
  JournalHeader header;
  std::string_view activity;
  bool link_tables = false;
  Tuning tuning;
};

class Writer {
 public:
  // Touches nothing. Of `earlier`, takes over the blocks whose files are still as they were left.
  Writer(FileSystem& fs, const Plan& plan, WriteOptions options,
         const std::vector<DoneBlock>& earlier);

  [[nodiscard]] std::uint64_t resumed_bytes() const { return resumed_bytes_; }
  // What the run still takes of the volume, before counting files that it replaces.
  [[nodiscard]] std::uint64_t space_needed() const;
  // Whether the run leaves this existing file of the plan in place.
  [[nodiscard]] bool keeps(std::string_view name) const;

  // Publishes the journal. From here on the folder is known to be this run's.
  void begin();
  // On return every file is durable, under its name. The caller removes the journal once it has
  // published what marks the result as complete.
  Checksums write(const Controls& controls);
  // Table files that are copies, not links.
  [[nodiscard]] std::vector<std::string> unlinked_tables() const;

 private:
  struct FileState {
    bool kept = false;
    bool linked = false;
    bool cloned = false;
    std::vector<bool> done;
  };

  [[nodiscard]] Path path_of(std::size_t file) const;
  void take_over(const std::vector<DoneBlock>& earlier);
  void examine(std::size_t file);
  void create(std::size_t file);
  void create_files();
  void write_block(Gatherer& gatherer, const Block& block);

  FileSystem& fs_;
  const Plan& plan_;
  WriteOptions options_;
  Checksums checksums_;
  std::vector<FileState> states_;
  std::vector<DoneBlock> resumed_;
  std::uint64_t resumed_bytes_ = 0;
  std::unique_ptr<JournalKeeper> keeper_;
};

// Writes one block into an existing file, around the page cache where its length allows.
void write_block_to(FileSystem& fs, const Path& path, std::uint64_t offset, Bytes block);

}  // namespace checkpoint
