// What a census means, as findings.
#pragma once

#include "formats/safetensors/file_faults.h"
#include "plan/tables/census.h"

namespace checkpoint {

// `fix` gets the files at fault where they are known, else none. Shards in faulty files are left
// to the report of those files. Returns whether the table is whole.
bool diagnose_table(Report& report, const Census& census, const Catalog& catalog,
                    const FixMaker& fix);

// The hash constants, each as its I64 bytes, must address only rows that exist.
void check_hash_constants(Report& report, const TableSpec& spec, Bytes sizes, Bytes offsets,
                          const Path& folder, const std::string& fix);

// The engine finds the table with a glob that begins with the folder's path. Throws
// ple.pattern_path if that path has brackets, so that the glob cannot match it.
void require_literal_path(const Path& folder);

}  // namespace checkpoint
