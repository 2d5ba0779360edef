// One place in a tensor whose values are wrong or suspect.
#pragma once

#include <cstdint>
#include <string>

#include "values/tensor_map.h"

namespace checkpoint {

struct ValueFault {
  enum class Kind {
    kNotFinite,
    kZeros,          // a matrix or an expert of zeros, or a hole
    kZeroRows,       // many whole rows of zeros, which an intact model may have
    kBadInputScale,  // zero or negative; see values/layer_scales.h
  };

  Kind kind = Kind::kNotFinite;
  const MappedTensor* tensor = nullptr;
  std::uint64_t offset = 0;  // in the tensor
  std::string description;   // "NaN in expert 3, row 17"
};

}  // namespace checkpoint
