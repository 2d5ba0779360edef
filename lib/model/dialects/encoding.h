// How one weight matrix is stored in a download.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/floats.h"
#include "model/transforms/scales.h"

namespace checkpoint {

inline constexpr std::uint64_t kFp8BlockEdge = 128;  // rows and columns of a standard FP8 block
inline constexpr std::uint64_t kMxGroup = 32;        // values that share a scale in MXFP8 and MXFP4

enum class Encoding { kPlain, kFp8Tensor, kFp8Row, kFp8Block, kMxfp8, kNvfp4, kMxfp4 };

// An encoding, and the tensors in which a dialect stores it. Each string is the end of a tensor's
// name, after the module and a dot; it is empty if the scheme has no such tensor.
struct Scheme {
  Encoding encoding = Encoding::kPlain;
  std::string_view codes = "weight";  // the quantized or plain values
  std::string_view scale;
  std::string_view other_scale_name;           // an alternative to `scale` that some downloads use
  std::string_view global_scale;               // NVFP4 only
  std::string_view input_scale;                // only where activations have a static scale
  ScaleStorage globals = ScaleStorage::kAsIs;  // how `global_scale` and `input_scale` are stored
  std::uint64_t block = 0;                     // rows and columns of an FP8 block
  bool power_of_two_scales = false;
  bool packed_scales = false;            // NVFP4 only: whether the block scales are packed as CSF
  std::uint8_t largest_exponent = 0xFF;  // MXFP8 only: a larger scale byte is refused

  [[nodiscard]] bool is_plain() const { return encoding == Encoding::kPlain; }
  bool operator==(const Scheme&) const = default;
};

std::string_view describe(Encoding encoding);

}  // namespace checkpoint
