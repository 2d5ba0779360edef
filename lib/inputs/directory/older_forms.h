// Recognizes the forms in which older FreeToken converters wrote a directory. Such a directory
// differs from a current conversion of the same download, but is not damaged. docs/formats.md lists
// the forms.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/findings.h"
#include "formats/ftw/index.h"
#include "model/schema/schema.h"

namespace checkpoint {

// A flat bank has one entry for all layers. Returns the entries with each flat bank replaced by one
// entry for each layer, which need not be aligned.
std::vector<FtwTensor> split_flat_banks(const std::vector<FtwTensor>& tensors,
                                        std::uint64_t layers);

// Whether an older converter may have stored this tensor in another form, or left it out.
bool has_older_form(std::string_view tensor);
// Whether the entry is an NVFP4 global scale in float16, which today's engine refuses.
bool is_half_global_scale(const FtwTensor& entry);
bool is_input_scale(std::string_view tensor);

// Whether converters before FreeToken 0.2.0 added 1 to this norm's weights. The engine now adds it
// as it runs, so such a directory loads and answers wrongly. Only its values can show that.
bool may_have_one_added(const Schema& schema, std::string_view tensor);
// Whether each value is the source's plus 1, rounded to `type`.
bool has_one_added(Bytes found, Bytes source, DType type);
// The finding ftw.outdated for such a directory. `evidence` says how it showed.
Wording describe_old_norms(const Path& folder, std::string evidence, Fix repair);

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

// Removes from `differences` every difference that an older form explains, and describes the forms
// found.
OlderForms extract_older_forms(const Schema& schema, EntryDifferences& differences);

}  // namespace checkpoint
