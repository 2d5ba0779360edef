// The public functions, with the file system and a Context as parameters for tests.
#pragma once

#include "checkpoint/pack.h"
#include "pipeline/writer.h"

namespace checkpoint {

PackResult pack_table(FileSystem& fs, const PackOptions& options, const Context& context = {});

CompareTablesResult compare_tables(FileSystem& fs, const CompareTablesOptions& options,
                                   const Context& context = {});

}  // namespace checkpoint
