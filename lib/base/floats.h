// The narrow number formats that weights are stored in. Widening is always exact.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "base/dtype.h"

namespace checkpoint {

inline constexpr std::uint64_t kNvfp4Group = 16;  // values that share a scale

inline float from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

// Rounds to the nearest value, ties to even. Every NaN becomes the canonical quiet NaN.
inline std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const auto rounded = static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  return (bits & 0x7FFFFFFF) > 0x7F800000 ? std::uint16_t{0x7FC0} : rounded;
}

float from_f16(std::uint16_t bits);
float from_e4m3(std::uint8_t bits);    // 0x7F and 0xFF are NaN; there are no infinities
float from_e8m0(std::uint8_t bits);    // 2^(bits - 127); 0xFF is NaN
float from_e2m1(std::uint8_t nibble);  // the low four bits

// `type` is BF16, F16, F32, E4M3 or E8M0. `stored` holds at least out.size() values.
void widen(DType type, Bytes stored, std::span<float> out);
float widen_one(DType type, Bytes stored, std::size_t index = 0);
// `type` is BF16 or F32.
void narrow(std::span<const float> values, DType type, MutableBytes out);

}  // namespace checkpoint
