#include "base/floats.h"

#include <array>
#include <limits>
#include <stdexcept>

namespace checkpoint {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

constexpr std::array<float, 256> kE4M3Values = [] {
  std::array<float, 256> values{};
  for (unsigned bits = 0; bits < 128; ++bits) {
    const unsigned exponent = bits >> 3;
    const unsigned mantissa = bits & 7;
    const unsigned in_512ths = exponent == 0 ? mantissa : (8 + mantissa) << (exponent - 1);
    values.at(bits) = static_cast<float>(in_512ths) / 512;
    values.at(bits + 128) = -values.at(bits);
  }
  values[0x7F] = values[0xFF] = kNan;
  return values;
}();

template <typename Stored, float (*kDecode)(Stored)>
void widen_all(Bytes stored, std::span<float> out) {
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = kDecode(load<Stored>(stored, i));
}

}  // namespace

float from_f16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7FFFU;
  std::uint32_t wide = (magnitude << 13) + ((127U - 15) << 23);
  if (magnitude >= 0x7C00) wide = magnitude << 13 | 0x7F800000;
  if (magnitude < 0x0400) {
    wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(sign | wide);
}

float from_e4m3(std::uint8_t bits) { return kE4M3Values[bits]; }

float from_e8m0(std::uint8_t bits) {
  if (bits == 0xFF) return kNan;
  return bits == 0 ? 0x1p-127F : std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 23);
}

float from_e2m1(std::uint8_t nibble) {
  static constexpr std::array<float, 16> kValues = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                                    -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
  return kValues[nibble & 15U];
}

void widen(DType type, Bytes stored, std::span<float> out) {
  switch (type) {
    case DType::kBF16:
      return widen_all<std::uint16_t, from_bf16>(stored, out);
    case DType::kF16:
      return widen_all<std::uint16_t, from_f16>(stored, out);
    case DType::kE4M3:
      return widen_all<std::uint8_t, from_e4m3>(stored, out);
    case DType::kE8M0:
      return widen_all<std::uint8_t, from_e8m0>(stored, out);
    case DType::kF32:
      std::memcpy(out.data(), stored.data(), out.size_bytes());
      return;
    default:
      throw std::logic_error("cannot widen " + std::string(safetensors_name(type)));
  }
}

float widen_one(DType type, Bytes stored, std::size_t index) {
  float value = 0;
  widen(type, stored.subspan(index * byte_width(type)), {&value, 1});
  return value;
}

void narrow(std::span<const float> values, DType type, MutableBytes out) {
  if (type == DType::kF32) {
    std::memcpy(out.data(), values.data(), values.size_bytes());
  } else if (type == DType::kBF16) {
    for (std::size_t i = 0; i < values.size(); ++i) store(out, i, to_bf16(values[i]));
  } else {
    throw std::logic_error("cannot narrow to " + std::string(safetensors_name(type)));
  }
}

}  // namespace checkpoint
