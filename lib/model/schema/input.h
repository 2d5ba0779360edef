// A tensor that a download is expected to have.
#pragma once

#include <optional>
#include <string>

#include "base/dtype.h"
#include "model/dialects/encoding.h"

namespace checkpoint {

// Which shapes a source tensor may have, given Input::shape.
enum class Fit {
  kExact,
  kOneValue,     // any shape that has one element
  kOneOrPerRow,  // one element, or one for each row as [rows] or [rows, 1]
  kAtMost,       // one axis, no longer than the given one
};

// One tensor of the download.
struct Input {
  std::string name;  // in a repeated Run, "{}" stands for the number of the repetition
  DTypeSet types = kFloats;
  Shape shape;
  Fit fit = Fit::kExact;
  std::string other_name;  // if not empty, a second name under which downloads store it
  // How the config says that its module is quantized. Absent if the config has no say in that.
  std::optional<Encoding> declared;
  // Whether a transform needs all of it for every unit of output; see transforms/transform.h.
  bool needed_whole = false;
};

}  // namespace checkpoint
