// An FTW directory's model, ready to be run.
#pragma once

#include <optional>

#include "inference/model_run.h"
#include "inference/tokenizer/tokenizer.h"
#include "inputs/directory/directory.h"

namespace checkpoint::inference {

class LoadedModel {
 public:
  // The directory must have passed the checks of its structure. Throws unless the inference can run
  // this model. Reads no matrix yet.
  explicit LoadedModel(const Directory& directory);

  [[nodiscard]] std::uint64_t vocabulary() const { return architecture_.vocabulary; }
  // Of the decoder's matrices, all experts included.
  [[nodiscard]] std::uint64_t parameters() const;
  WeightStore& store() { return store_; }
  // A request without a prompt. It must not outlive this object.
  [[nodiscard]] RunRequest request();

 private:
  const Directory& directory_;
  const Architecture& architecture_;
  WeightStore store_;
  std::optional<RowReader> table_;
  std::optional<EngramSource> engram_;
};

// Returns nothing if the tokenizer is absent or unsupported. A damaged one still throws.
std::optional<Tokenizer> load_tokenizer_if_usable(const Directory& directory);

// Runs `work`, which adds findings or throws, and records it as the check `name`. The check is
// skipped if we cannot run this model, or if the machine fails us, as with a missing GPU.
// Returns false if it is.
bool run_inference_check(Report& report, const std::string& name,
                         const std::function<void()>& work);

}  // namespace checkpoint::inference
