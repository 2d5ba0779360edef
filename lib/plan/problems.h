// Tensors that are not as the config says, reported by root cause.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/safetensors/file_faults.h"
#include "model/dialects/encoding.h"

namespace checkpoint {

struct TensorFault {
  enum class Kind { kMissing, kType, kShape, kUnexpected, kDuplicate };

  Kind kind = Kind::kMissing;
  std::string tensor;
  std::string file;  // empty if none is involved
  std::string detail;
  std::optional<Encoding> declared;  // of its module, where quantization has a say
};

// A module stored in another scheme than declared is one line, not one for each of its tensors.
void report_tensor_faults(Report& report, const Path& folder,
                          const std::vector<TensorFault>& problems, const FixMaker& fix);

}  // namespace checkpoint
