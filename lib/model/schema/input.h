// A tensor that a download is expected to have.
#pragma once

#include <optional>
#include <string>

#include "base/dtype.h"
#include "model/dialects/encoding.h"

namespace checkpoint {

enum class Fit {
  kExact,
  kOneValue,     // any shape of one element
  kOneOrPerRow,  // that, or [rows] or [rows, 1]
  kAtMost,       // a list that may be shorter
};

// One tensor of the download.
struct Input {
  std::string name;  // "{}" stands for the number of the repetition
  DTypeSet types = kFloats;
  Shape shape;
  Fit fit = Fit::kExact;
  std::string other_name;
  std::optional<Encoding> declared;  // of its module, where quantization has a say
  bool needed_whole = false;         // by each unit of a transform
};

}  // namespace checkpoint
