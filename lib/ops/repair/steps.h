// What to do with each file of a target, given what the survey found.
#pragma once

#include <set>
#include <vector>

#include "checkpoint/repair.h"
#include "ops/repair/ledger.h"
#include "ops/target/survey.h"

namespace checkpoint {

enum class FileAction {
  kNone,
  kKeepEdited,  // a copied file that the user changed
  kPatch,       // the wrong blocks are overwritten in place
  kComplete,    // a short file is renamed to .part, completed, and renamed back
  kWrite,       // the whole file is written as .part; the old file, if any, is only read
  kLink,        // like kWrite, but the .part is a hard link to the donor's file
};

struct FileStep {
  FileAction action = FileAction::kNone;
  std::string reason;
  std::uint64_t write_bytes = 0;
  std::uint64_t new_bytes = 0;  // the additional disk space that the step needs
  bool keep_old = false;        // the old file may be worth having, so it is put aside
  // The file's final name. It is the name in the target, except that a shard outside the directory
  // that must be rewritten gets a new name inside it.
  std::string name;
  ExistingFile base;  // supplies the bytes that the donor does not have

  // Whether the file is written under its temporary name and then renamed.
  [[nodiscard]] bool is_new() const {
    return action == FileAction::kComplete || action == FileAction::kWrite ||
           action == FileAction::kLink;
  }
  // The path that the file's blocks are written to.
  [[nodiscard]] Path working_path(const Path& folder) const {
    return is_new() ? temporary_name(folder / name) : folder / name;
  }
};

struct Steps {
  std::vector<FileStep> files;  // one for each file of the target
  FtwIndex index;               // the target's index, with the shards' new names
};

struct StepRules {
  TableMode table_mode = TableMode::kCopy;
  // Set if the shards do not confirm that the donor is the right one. A shard whose layout is
  // unknown is then kept as .unused, and not overwritten.
  bool keep_unmatched = false;
};

Steps choose_steps(const Directory& directory, const Ledger& ledger, const StepRules& rules,
                   const Target& target, const Survey& survey);

}  // namespace checkpoint
