// A target is what an FTW directory should hold, given a donor. It is the plan of a conversion
// that keeps as much of the existing layout as it can. `ft-verify --source` and repair both work
// from it.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ops/target/donor.h"

namespace checkpoint {

// The file on disk that a planned file is compared with: the file of the same name, or else the
// .part file that an interrupted repair left.
struct ExistingFile {
  Path path;  // empty if there is neither
  FileInfo info;
  // Whether the file's tensors are known to be at the planned offsets. If not, bytes that differ do
  // not suggest that the donor is the wrong one.
  bool in_place = false;
};

struct TensorForm {
  DType value_type = DType::kU8;
  bool is_auxiliary = false;        // a scale, bias or norm
  bool may_have_one_added = false;  // see older_forms.h
};

struct Target {
  Plan plan;                           // table files, the draft head, copied files, then shards
  std::vector<ExistingFile> existing;  // one for each file of the plan
  FtwIndex index;
  std::map<std::string, TensorForm> forms;  // of the tensors that the donor offers
  std::set<std::string> left_alone;         // those of them that stay as the directory has them

  // Tensors without a usable entry or file, which get a new place.
  std::vector<std::string> newly_placed;
  // Index entries for which the donor's model has no place, or another type or shape.
  std::vector<std::string> unfitting_entries;
  std::size_t kept_entries = 0;
  std::set<std::string> added_copies;  // copied files that the directory is known never to have had
  // Tensors that the directory lacks and the donor cannot supply, each with the files that would.
  std::map<std::string, std::vector<std::string>> unobtainable;
  bool has_draft = false;                  // the plan has the draft head's weights
  bool adds_draft = false;                 // and the directory has neither them nor their checksums
  std::vector<std::string> unused_shards;  // shards that hold no tensor of the new index
  std::vector<std::string> misleading_files;  // files in the root that would mislead the engine
};

struct TargetOptions {
  // Include the side tables. Valid table files stay, whoever wrote them, so the donor need not
  // have the tensors that they hold.
  bool tables = false;
  // Include the files that are copied from the download, such as the config and the tokenizer.
  bool copies = false;
  // Include the shards. Tensors whose entries the engine could not read are placed in new shards.
  bool shards = false;
  // Also move a layer of a flat bank (see older_forms.h) to a new shard if its offset is not
  // aligned. An entry for that layer alone would need an aligned offset.
  bool realign_flat_banks = false;
  // Include the draft head. One that is not there is included only together with `copies`.
  bool draft = false;
  bool may_add_draft = false;  // see Target::adds_draft
  // Whether this copied file is to be the donor's, though the user may have edited it.
  std::function<bool(const std::string&)> must_restore = [](const std::string&) { return false; };
  const Checksums* stored = nullptr;
  std::uint64_t block_bytes = kDefaultBlockBytes;
};

// Reads no weights. A region whose tensor the donor cannot supply is left without content.
Target make_target(const Directory& directory, const Donor& donor, const TargetOptions& options);

// The rest is for the files of this folder.

TensorForm form_of(const PlannedTensor& tensor);

// Appends one planned file, and finds the file on disk to compare it with. For `in_place`, see
// ExistingFile.
void add_target_file(const Directory& directory, OutputFile file, bool in_place, Target& target);
void add_target_tables(const Directory& directory, const Donor& donor, const Checksums* stored,
                       Target& target);
// For a family whose tables are not known: the files that the index lists, each as a whole.
void add_target_side_files(const Directory& directory, const Donor& donor, const Checksums* stored,
                           Target& target);
void add_target_draft(const Directory& directory, const Donor& donor, const TargetOptions& options,
                      Target& target);
void add_target_shards(const Directory& directory, const Donor& donor, const TargetOptions& options,
                       Target& target);

}  // namespace checkpoint
