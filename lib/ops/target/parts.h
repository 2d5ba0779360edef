// The steps of `make_target`, each of which appends its files to the target.
#pragma once

#include "ops/target/target.h"

namespace checkpoint {

// Appends one planned file, and finds the file on disk to compare it with. For `in_place`, see
// ExistingFile.
void add_target_file(const Directory& directory, OutputFile file, bool in_place, Target& target);
void add_target_tables(const Directory& directory, const Donor& donor, const Checksums* stored,
                       Target& target);
// For a family whose tables are not known: the files that the index lists, each as a whole.
void add_target_side_files(const Directory& directory, const Donor& donor, const Checksums* stored,
                           Target& target);
void add_target_shards(const Directory& directory, const Donor& donor, const TargetOptions& options,
                       Target& target);

}  // namespace checkpoint
