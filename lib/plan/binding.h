// A schema matched with a catalog: each source tensor is used, dropped by a rule, or reported.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/schema/schema.h"
#include "plan/extents.h"
#include "plan/problems.h"

namespace checkpoint {

struct BoundTensor {
  PlannedTensor tensor;
  const TensorSpec* spec = nullptr;
};

struct Tally {
  std::size_t tensors = 0;
  std::uint64_t bytes = 0;
  std::string first;

  void count(const StoredTensor& tensor);
};

struct Binding {
  std::vector<BoundTensor> tensors;  // those whose sources are all there and right

  std::size_t used = 0;  // source tensors, not counting the PLE table's
  std::map<std::string, Tally> dropped;
  std::map<FileId, Tally> lost;  // needed, but in a faulty file
  std::vector<TensorFault> problems;
  std::vector<bool> file_is_needed;
  bool complete = true;
};

// The PLE table's tensors depend on its form, so they are not checked here but by its census.
// The result points into `schema`.
Binding bind_tensors(const Schema& schema, const Catalog& catalog);

// The source tensor of this name, in any of the schema's spellings.
const StoredTensor* find_source(const Schema& schema, const Catalog& catalog,
                                const std::string& name);

}  // namespace checkpoint
