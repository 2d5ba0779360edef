// Matches a schema (the tensors that the model needs) with a catalog (the tensors that the files
// hold). Each source tensor ends up used, dropped by a rule, or reported as a problem.
#pragma once

#include <map>
#include <set>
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
  std::vector<BoundTensor> tensors;  // only tensors whose inputs are all present and as expected

  std::size_t used = 0;  // how many source tensors are used, not counting the PLE table's
  std::map<std::string, Tally> dropped;
  std::map<FileId, Tally> lost;  // needed tensors that lie in a faulty file, by file
  // For each tensor of the schema that cannot be made, the faulty files that it needs.
  std::map<std::string, std::set<FileId>> blocked_by;
  std::vector<TensorFault> problems;
  std::vector<bool> is_used;  // by StoredTensor::number; false for the PLE table's
  std::vector<bool> file_is_needed;
  std::set<std::string> rules;  // for people: each way in which the source is read otherwise
  // The config has a vision tower, and the source not one tensor of it. That is no fault.
  bool lacks_tower = false;
  bool complete = true;
};

// Which tensors the PLE table has depends on its form, so they are left to `take_census`. A
// draft head that is kept is left to `find_draft`. The result points into `schema`.
Binding bind_tensors(const Schema& schema, const Catalog& catalog);

// Finds a source tensor by its usual name or by any alternative prefix that the schema lists.
// Returns null if there is none.
const StoredTensor* find_source(const Schema& schema, const Catalog& catalog,
                                const std::string& name);

}  // namespace checkpoint
