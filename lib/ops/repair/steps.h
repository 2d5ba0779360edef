// What to do with each file of a target, given what the survey found.
#pragma once

#include <vector>

#include "checkpoint/repair.h"
#include "ops/target/survey.h"

namespace checkpoint {

enum class Treatment {
  kNone,
  kKeepEdited,  // a copied file that the user changed
  kPatch,       // wrong blocks, in place
  kComplete,    // a short file: under its temporary name, so that it never passes for whole
  kWrite,       // all of it, under its temporary name; what is there is only read
  kLink,
};

struct FileStep {
  Treatment treatment = Treatment::kNone;
  std::string reason;
  std::uint64_t write_bytes = 0;
  std::uint64_t new_bytes = 0;  // that it takes of the volume
  bool keep_old = false;        // what is replaced may hold the user's work, so it is put aside
};

// Adds the download's config, tokenizer and other companions to the target.
void target_copies(FileSystem& fs, const Directory& directory, const Download& download,
                   bool restore_config, Target& target);

struct StepRules {
  bool restore_config = false;
  bool link_tables = false;
  bool keep_unmatched = false;  // nothing shows that the download is the right one
};

// One for each file. A shard outside the directory that must change gets a new name inside it.
std::vector<FileStep> choose_steps(FileSystem& fs, const Directory& directory,
                                   const Download& download, const StepRules& rules, Target& target,
                                   Survey& survey);

}  // namespace checkpoint
