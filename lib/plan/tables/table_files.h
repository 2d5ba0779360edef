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
  const StoredTensor* carried = nullptr;  // the source's tensor, if it is copied unchanged
};

// The tables' tensors that are present, as the engine is to read them: NVFP4 comes as BF16.
std::vector<TableTensor> table_tensors(const std::vector<Census>& tables);

// A source file that holds only such tensors is carried whole; the others are packed into new
// files. No name is one of `taken`.
std::vector<OutputFile> plan_table_files(const Catalog& catalog,
                                         const std::vector<TableTensor>& tensors,
                                         std::set<std::string> taken = {});

// The source files that its bytes come from.
std::vector<std::string> source_names(const OutputFile& file, const Catalog& catalog);

}  // namespace checkpoint
