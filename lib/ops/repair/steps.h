// What to do with each file of a target, given what the survey found.
#pragma once

#include <vector>

#include "checkpoint/repair.h"
#include "ops/target/survey.h"

namespace checkpoint {

enum class Treatment {
  kNone,
  kKeepEdited,  // a copied file that the user changed
  kPatch,       // its wrong blocks are overwritten in place
  kComplete,    // a short file, which is renamed to .part until it is whole
  kWrite,       // all of it is written as .part; the old file, if any, is only read
  kLink,        // likewise, but as a hard link to the download's file
};

struct FileStep {
  Treatment treatment = Treatment::kNone;
  std::string reason;
  std::uint64_t write_bytes = 0;
  std::uint64_t new_bytes = 0;  // that it takes of the volume
  bool keep_old = false;        // the old file may hold the user's work, so it is put aside
  // The target's name, unless that is of a shard outside the directory that must be written.
  std::string name;
  Existing base;  // supplies the bytes that the download does not have

  // Whether it is made under its temporary name.
  [[nodiscard]] bool is_new() const {
    return treatment == Treatment::kComplete || treatment == Treatment::kWrite ||
           treatment == Treatment::kLink;
  }
  // Where its blocks are written.
  [[nodiscard]] Path working_path(const Path& folder) const {
    return is_new() ? temporary_name(folder / name) : folder / name;
  }
};

struct Steps {
  std::vector<FileStep> files;  // one for each file of the target
  FtwIndex index;               // the target's, with the shards' new names
};

struct StepRules {
  bool restore_config = false;
  TableMode table_mode = TableMode::kCopy;
  bool keep_unmatched = false;  // nothing shows that the download is the right one
};

Steps choose_steps(const Directory& directory, const Download& download, const StepRules& rules,
                   const Target& target, const Survey& survey);

}  // namespace checkpoint
