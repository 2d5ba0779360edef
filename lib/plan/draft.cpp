#include "plan/draft.h"

#include <algorithm>
#include <utility>

#include "plan/plan.h"
#include "plan/tables/table_files.h"

namespace checkpoint {

std::uint64_t Draft::bytes() const {
  std::uint64_t sum = 0;
  for (const StoredTensor* tensor : tensors) sum += tensor->bytes;
  return sum;
}

Draft find_draft(const Catalog& catalog) {
  Draft draft;
  for (const StoredTensor& tensor : catalog.tensors()) {
    if (!is_draft_tensor(tensor.name)) continue;
    if (catalog.is_readable(tensor)) {
      draft.tensors.push_back(&tensor);
    } else {
      draft.bad_files.insert(tensor.file);
    }
  }
  for (const StoredTensor& copy : catalog.copies()) {
    if (is_draft_tensor(copy.name) && !copy.indexed) draft.bad_files.insert(copy.file);
  }
  // The widest types go first, so that each tensor is aligned for its own.
  std::ranges::sort(draft.tensors, [](const StoredTensor* one, const StoredTensor* other) {
    return std::pair(bit_width(other->dtype), one->name) <
           std::pair(bit_width(one->dtype), other->name);
  });
  return draft;
}

OutputFile plan_draft(const Draft& draft) {
  std::vector<PlannedTensor> tensors;
  for (const StoredTensor* tensor : draft.tensors) tensors.push_back(as_stored(*tensor));
  return plan_safetensors(std::string(kDraftWeightsName), tensors);
}

}  // namespace checkpoint
