// A target is what an FTW directory should hold, given its download. It is the plan of a conversion
// that keeps as much of the existing layout as it can. `ft-verify --source` and repair both work
// from it.
#pragma once

#include <string>
#include <vector>

#include "inputs/directory/directory.h"
#include "inputs/download/download.h"
#include "plan/plan.h"

namespace checkpoint {

// The file on disk that a planned file is compared with: the file of the same name, or else the
// .part file that an interrupted repair left.
struct ExistingFile {
  Path path;  // empty if there is neither
  FileInfo info;
  // Whether the file's tensors are known to be at the planned offsets. If not, bytes that differ do
  // not suggest that the download is the wrong one.
  bool in_place = false;
};

struct Target {
  Plan plan;                           // table files, copied files, then shards
  std::vector<ExistingFile> existing;  // one for each file of the plan
  FtwIndex index;
  std::vector<std::string> absent;  // tensors without a usable entry or file, which get a new place
  // Index entries that the download lacks, or has with another type or shape.
  std::vector<std::string> mismatched;
  std::vector<std::string> obsolete;  // shards that hold no tensor of the new index
  std::vector<std::string> retired;   // files in the root that would mislead the engine
};

struct TargetOptions {
  // Include the side tables. Valid table files stay, whoever wrote them, so the download need not
  // have the tensors that they hold.
  bool tables = false;
  // Include the files that are copied from the download, such as the config and the tokenizer.
  bool copies = false;
  // Include the shards. Tensors whose entries the engine could not read are placed in new shards.
  bool shards = false;
  // Also move a layer of a flat bank (see older_forms.h) to a new shard if its offset is not
  // aligned. An entry for that layer alone would need an aligned offset.
  bool realign_flat_banks = false;
  bool restore_config = false;  // the directory's config.json does not describe its weights
  const Checksums* stored = nullptr;
  std::uint64_t block_bytes = kDefaultBlockBytes;
};

// Reads no weights. Throws repair.source_lacks if neither folder has some tensor of a table.
Target make_target(const Directory& directory, const Download& download,
                   const TargetOptions& options);

}  // namespace checkpoint
