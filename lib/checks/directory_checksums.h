// Checks every byte of an FTW directory against its stored checksums, and says how to get them
// where they are lacking.
#pragma once

#include <set>

#include "base/context.h"
#include "checks/small_files.h"
#include "inputs/directory/directory.h"
#include "pipeline/file_pass.h"

namespace checkpoint {

// Adds the check "checksums". If it finds no damage but could not cover every shard and table file,
// it is marked as skipped. `observer` sees all that is read. Returns false if reading failed, so
// that it has missed some blocks of Evidence::read_files.
bool check_checksums(const Directory& directory, const BlockObserver& observer,
                     const Context& context, SmallFileSurvey& small_files, Evidence& evidence,
                     Report& report);

// Says how to get checksums where they are lost, and proof where the verdict rests on trust. Call
// it after the last check. `is_passing` says whether they left no error.
void advise_on_checksums(const Directory& directory, const Evidence& evidence, bool is_passing,
                         Report& report);

}  // namespace checkpoint
