// Turns the census of a side table into findings.
#pragma once

#include "formats/safetensors/file_faults.h"
#include "plan/tables/census.h"

namespace checkpoint {

// Returns whether the table is usable: complete, with the right types and shapes, and without
// duplicates. `fix` is given the files at fault, or an empty list if they are unknown. Tensors in
// damaged files get no finding here, since the caller reports those files.
bool diagnose_table(Report& report, const Census& census, const Catalog& catalog,
                    const FixMaker& fix);

// Checks that each n-gram hash head addresses only rows that the table has. `sizes` and `offsets`
// are the raw bytes of the two I64 tensors, with one element for each head.
void check_hash_constants(Report& report, const TableSpec& spec, Bytes sizes, Bytes offsets,
                          const Path& folder, const Fix& fix);

// The engine finds the table with a glob that begins with the folder's path. Throws
// ple.pattern_path if that path has brackets, so that the glob cannot match it.
void require_literal_path(const Path& folder);

}  // namespace checkpoint
