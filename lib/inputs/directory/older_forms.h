// The forms in which older FreeToken converters wrote a directory. They differ from today's though
// nothing is damaged and the download is the same. docs/formats.md lists them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/ftw/index.h"
#include "model/schema/schema.h"

namespace checkpoint {

// A flat bank has one entry for all layers. Returns the entries with each flat bank replaced by one
// entry for each layer, which need not be aligned.
std::vector<FtwTensor> split_flat_banks(const std::vector<FtwTensor>& tensors,
                                        std::uint64_t layers);

// Whether an older converter may have stored this tensor otherwise, or left it out.
bool has_older_form(std::string_view tensor);
// Whether the entry is an NVFP4 global scale in float16, which today's engine refuses.
bool is_half_global_scale(const FtwTensor& entry);
bool is_input_scale(std::string_view tensor);

// Where an index and a schema differ.
struct EntryDifferences {
  std::vector<const TensorSpec*> missing;
  std::map<std::string_view, const FtwTensor*> unexpected;
  std::size_t half_global_scales = 0;
};

struct OlderForms {
  std::vector<std::string> descriptions;
  bool has_experts_as_weights = false;
};

// Takes out of `differences` those that an older form explains.
OlderForms extract_older_forms(const Schema& schema, EntryDifferences& differences);

}  // namespace checkpoint
