// What an FTW directory should hold, given its source: the plan of a conversion that keeps all it
// can of the layout that is there. Comparing with the source and repairing both work from it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inputs/directory/directory.h"
#include "inputs/download/download.h"
#include "plan/plan.h"

namespace checkpoint {

struct Existing {
  Path path;  // empty if there is nothing to compare with
  FileInfo info;
  // Its tensors are known to lie where the plan has them, so a difference means something.
  bool in_place = false;
};

struct Target {
  Plan plan;
  std::vector<Existing> existing;  // one for each file of the plan
  FtwIndex index;
  std::vector<std::string> absent;    // tensors that have no usable place, and get a new one
  std::vector<std::string> unlike;    // entries that the source has otherwise, or not at all
  std::vector<std::string> obsolete;  // shards of which nothing is used any more
  std::vector<std::string> retired;   // files in the root that would mislead the engine

  // Compares with the file of that name, or else with what an interrupted repair left of it.
  void add(FileSystem& fs, const Path& folder, OutputFile file, bool in_place);
};

Target start_target(const Directory& directory, const Download& download,
                    std::uint64_t block_bytes);

// Entries that the engine could not read get new places, in new shards. `upgrade` extends that to
// flat banks whose layers are not aligned, which it can read but no index of ours can name.
void target_shards(FileSystem& fs, const Directory& directory, const Download& download,
                   const std::optional<Checksums>& stored, bool upgrade, Target& target);

// Table files that are sound stay, whoever wrote them. `download` may lack what they hold.
// Throws repair.source_lacks if it also lacks what they do not.
void target_tables(FileSystem& fs, const Directory& directory, const Download& download,
                   const std::optional<Checksums>& stored, Target& target);

}  // namespace checkpoint
