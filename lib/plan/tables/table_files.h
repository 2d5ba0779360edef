// The safetensors files in an FTW directory's root, from which the engine reads its side tables.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "plan/tables/census.h"

namespace checkpoint {

struct TableTensor {
  PlannedTensor tensor;
  const StoredTensor* unchanged_source = nullptr;  // the source's tensor, if it is copied unchanged
};

// The side tables' tensors that are present, in the form that the engine reads. An NVFP4 table is
// widened to BF16.
std::vector<TableTensor> table_tensors(const std::vector<Census>& tables);

// Plans the files that hold `tensors`. A source file that holds only such tensors, all unchanged,
// is copied whole. The other tensors are packed into new files. No file gets a name in `taken`.
std::vector<OutputFile> plan_table_files(const Catalog& catalog,
                                         const std::vector<TableTensor>& tensors,
                                         std::set<std::string> taken = {});

// Plans a safetensors file that holds `tensors`, in this order.
OutputFile plan_safetensors(std::string name, const std::vector<PlannedTensor>& tensors);

// The names of the source files that `file` takes its bytes from.
std::vector<std::string> source_names(const OutputFile& file, const Catalog& catalog);

}  // namespace checkpoint
