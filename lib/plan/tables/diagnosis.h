// What a census means, as findings.
#pragma once

#include "formats/safetensors/file_faults.h"
#include "plan/tables/census.h"

namespace checkpoint {

// Returns whether the table is whole: complete, with the right types and shapes, and nothing twice.
// `fix` gets the files at fault where they are known, else none. Tensors in faulty files get no
// finding here, since the caller reports those files.
bool diagnose_table(Report& report, const Census& census, const Catalog& catalog,
                    const FixMaker& fix);

// The hash constants, each as its I64 bytes, must address only rows that exist.
void check_hash_constants(Report& report, const TableSpec& spec, Bytes sizes, Bytes offsets,
                          const Path& folder, const std::string& fix);

// The engine finds the table with a glob that begins with the folder's path. Throws
// ple.pattern_path if that path has brackets, so that the glob cannot match it.
void require_literal_path(const Path& folder);

}  // namespace checkpoint
