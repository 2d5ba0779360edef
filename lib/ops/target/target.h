// What an FTW directory should hold, given its download: the plan of a conversion that keeps as
// much as it can of the layout that is there. `ft-verify --source` and repair both work from it.
#pragma once

#include <string>
#include <vector>

#include "inputs/directory/directory.h"
#include "inputs/download/download.h"
#include "plan/plan.h"

namespace checkpoint {

// The file on disk that a planned file is compared with: the one of its name, or else the .part
// file that an interrupted repair left.
struct Existing {
  Path path;  // empty if there is neither
  FileInfo info;
  // Whether its tensors are known to lie where the plan has them. If not, bytes that differ are no
  // evidence against the download.
  bool in_place = false;
};

struct Target {
  Plan plan;                       // table files, copied files, then shards
  std::vector<Existing> existing;  // one for each file of the plan
  FtwIndex index;
  std::vector<std::string> absent;    // tensors that have no usable place, and get a new one
  std::vector<std::string> unlike;    // entries that the download has otherwise, or not at all
  std::vector<std::string> obsolete;  // shards of which nothing is used any more
  std::vector<std::string> retired;   // files in the root that would mislead the engine
};

struct TargetOptions {
  // Sound table files stay, whoever wrote them, so the download need not have what they hold.
  bool tables = false;
  bool copies = false;
  // Entries that the engine could not read get new places, in new shards.
  bool shards = false;
  // So do the layers of flat banks that are not aligned, which no entry of their own could name.
  bool realign_flat_banks = false;
  bool restore_config = false;  // the directory's config.json does not describe its weights
  const Checksums* stored = nullptr;
  std::uint64_t block_bytes = kDefaultBlockBytes;
};

// Reads no weights. Throws repair.source_lacks if neither folder has some tensor of a table.
Target make_target(const Directory& directory, const Download& download,
                   const TargetOptions& options);

}  // namespace checkpoint
