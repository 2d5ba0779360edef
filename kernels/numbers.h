// Arithmetic on single values, for the host and the GPU alike.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define CHECKPOINT_HOST_DEVICE __host__ __device__ __forceinline__
#define CHECKPOINT_KERNEL __device__ __forceinline__
#define CHECKPOINT_UNROLL _Pragma("unroll")
#else
#define CHECKPOINT_HOST_DEVICE [[gnu::always_inline]] inline
#define CHECKPOINT_KERNEL inline
#define CHECKPOINT_UNROLL _Pragma("GCC unroll 16")
#endif

namespace checkpoint::kernels {

enum class Number : std::uint8_t { kBF16, kF16, kF32, kE4M3, kE8M0, kE2M1 };

CHECKPOINT_HOST_DEVICE std::size_t bytes_for(Number type, std::size_t values) {
  if (type == Number::kE2M1) return values / 2;
  if (type == Number::kF32) return values * 4;
  return type == Number::kBF16 || type == Number::kF16 ? values * 2 : values;
}

CHECKPOINT_HOST_DEVICE float float_of(std::uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

CHECKPOINT_HOST_DEVICE std::uint32_t bits_of(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline constexpr std::uint32_t kInfinityBits = 0x7F800000;
inline constexpr std::uint32_t kNanBits = 0x7FC00000;

// Decodes a float whose bits are sign, exponent and mantissa, from high to low. The caller must
// handle the bit patterns that mean infinity or NaN.
template <unsigned kExponentBits, unsigned kMantissaBits>
CHECKPOINT_HOST_DEVICE float small_float(std::uint32_t bits) {
  constexpr unsigned kBits = kExponentBits + kMantissaBits;
  constexpr unsigned kBias = (1U << (kExponentBits - 1)) - 1;
  constexpr float kSmallest = 1.0F / static_cast<float>(1U << (kBias - 1 + kMantissaBits));
  const std::uint32_t magnitude = bits & ((1U << kBits) - 1);
  const std::uint32_t wide = magnitude >> kMantissaBits == 0
                                 ? bits_of(static_cast<float>(magnitude) * kSmallest)
                                 : (magnitude << (23 - kMantissaBits)) + ((127 - kBias) << 23);
  return float_of(wide | (bits >> kBits & 1U) << 31);
}

// Decodes element `index` of an array of this type. The array must be aligned for the type.
template <Number kType>
CHECKPOINT_HOST_DEVICE float value_at(const std::uint8_t* stored, std::size_t index) {
  if constexpr (kType == Number::kF32) {
    return reinterpret_cast<const float*>(stored)[index];
  } else if constexpr (kType == Number::kBF16) {
    return float_of(std::uint32_t{reinterpret_cast<const std::uint16_t*>(stored)[index]} << 16);
  } else if constexpr (kType == Number::kF16) {
    const std::uint32_t bits = reinterpret_cast<const std::uint16_t*>(stored)[index];
    if ((bits & 0x7C00) != 0x7C00) return small_float<5, 10>(bits);
    return float_of((bits & 0x8000) << 16 | kInfinityBits | (bits & 0x3FF) << 13);
  } else if constexpr (kType == Number::kE4M3) {
    const std::uint32_t bits = stored[index];
    return (bits & 0x7F) == 0x7F ? float_of(kNanBits) : small_float<4, 3>(bits);
  } else if constexpr (kType == Number::kE8M0) {
    const std::uint32_t bits = stored[index];
    return float_of(bits == 0xFF ? kNanBits : bits == 0 ? 1U << 22 : bits << 23);
  } else {
    return small_float<2, 1>(std::uint32_t{stored[index / 2]} >> (index % 2 * 4));
  }
}

CHECKPOINT_HOST_DEVICE float value_at(Number type, const std::uint8_t* stored, std::size_t index) {
  switch (type) {
    case Number::kBF16:
      return value_at<Number::kBF16>(stored, index);
    case Number::kF16:
      return value_at<Number::kF16>(stored, index);
    case Number::kF32:
      return value_at<Number::kF32>(stored, index);
    case Number::kE4M3:
      return value_at<Number::kE4M3>(stored, index);
    case Number::kE8M0:
      return value_at<Number::kE8M0>(stored, index);
    default:
      return value_at<Number::kE2M1>(stored, index);
  }
}

// e^x within a few units of the last place, saturating at e^-80 and e^80. Unlike the C library's,
// it can be vectorized.
CHECKPOINT_HOST_DEVICE float exponential(float x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it rounds to an integer, held in the low bits
  x = x < -80.0F ? -80.0F : x;
  x = x > 80.0F ? 80.0F : x;
  const float shifted = x * 1.44269504F + kRounder;
  const float exponent = shifted - kRounder;
  // remainder = x - exponent * ln 2, with ln 2 split in two so that the first product is exact.
  const float remainder = x - exponent * 0.693359375F + exponent * 2.12194440e-4F;
  float series = 1.0F / 5040;
  series = series * remainder + 1.0F / 720;
  series = series * remainder + 1.0F / 120;
  series = series * remainder + 1.0F / 24;
  series = series * remainder + 1.0F / 6;
  series = series * remainder + 0.5F;
  series = series * remainder + 1.0F;
  series = series * remainder + 1.0F;
  return series * float_of((bits_of(shifted) + 127) << 23);
}

CHECKPOINT_HOST_DEVICE float sigmoid(float x) { return 1.0F / (1.0F + exponential(-x)); }

}  // namespace checkpoint::kernels
