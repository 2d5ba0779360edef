#include "model/dialects/encoding.h"

namespace checkpoint {

std::string_view describe(Encoding encoding) {
  switch (encoding) {
    case Encoding::kFp8Tensor:
      return "FP8 per tensor";
    case Encoding::kFp8Row:
      return "FP8 per row";
    case Encoding::kFp8Block:
      return "block FP8";
    case Encoding::kMxfp8:
      return "MXFP8";
    case Encoding::kNvfp4:
      return "NVFP4";
    case Encoding::kMxfp4:
      return "MXFP4";
    case Encoding::kPlain:
      break;
  }
  return "unquantized";
}

}  // namespace checkpoint
