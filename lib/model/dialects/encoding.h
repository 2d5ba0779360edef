// How one weight matrix is stored in a download.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/floats.h"
#include "model/transforms/scales.h"

namespace checkpoint {

inline constexpr std::uint64_t kFp8BlockEdge = 128;
inline constexpr std::uint64_t kMxGroup = 32;

enum class Encoding { kPlain, kFp8Tensor, kFp8Row, kFp8Block, kMxfp8, kNvfp4, kMxfp4 };

// The names are the last part of the module's tensors' names.
struct Scheme {
  Encoding encoding = Encoding::kPlain;
  std::string_view codes = "weight";
  std::string_view scale;
  std::string_view other_scale_name;
  std::string_view global_scale;   // NVFP4 only
  std::string_view input_scale;    // only where activations have a static scale
  Stored globals = Stored::kAsIs;  // of the last two
  std::uint64_t block = 0;         // the edge of an FP8 block
  bool power_of_two_scales = false;
  bool packed_scales = false;            // NVFP4's, as CSF
  std::uint8_t largest_exponent = 0xFF;  // that MXFP8's scale bytes may have

  [[nodiscard]] bool is_plain() const { return encoding == Encoding::kPlain; }
  bool operator==(const Scheme&) const = default;
};

std::string_view describe(Encoding encoding);

}  // namespace checkpoint
