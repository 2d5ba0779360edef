// Element types and shapes, under their safetensors and PyTorch names.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint {

// clang-format off
enum class DType : std::uint8_t {
  kBF16, kF16, kF32, kF64, kC64,
  kE4M3, kE5M2, kE8M0, kE4M3Fnuz, kE5M2Fnuz, kF4, kE2M3, kE3M2,
  kBool, kU8, kI8, kU16, kI16, kU32, kI32, kU64, kI64,
};
// clang-format on

std::string_view safetensors_name(DType type);
std::string_view torch_name(DType type);  // empty for the sub-byte types
std::optional<DType> dtype_from_safetensors(std::string_view name);
std::optional<DType> dtype_from_torch(std::string_view name);
unsigned bit_width(DType type);
inline std::size_t byte_width(DType type) { return bit_width(type) / 8; }

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> types) {
    for (const DType type : types) members_ |= 1U << static_cast<unsigned>(type);
  }
  [[nodiscard]] constexpr bool contains(DType type) const {
    return (members_ >> static_cast<unsigned>(type) & 1U) != 0;
  }
  [[nodiscard]] DType first() const;
  [[nodiscard]] std::string describe() const;  // "BF16/F16/F32"

 private:
  std::uint32_t members_ = 0;
};

// The types of unquantized values. The engine casts between them as it loads.
inline constexpr DTypeSet kFloats = {DType::kBF16, DType::kF16, DType::kF32};

using Shape = std::vector<std::uint64_t>;

std::string describe(const Shape& shape);              // [640, 2560]
std::string describe(DType type, const Shape& shape);  // BF16 [640, 2560]
// The tensor's size in bytes. Returns nullopt on overflow, or if sub-byte elements do not fill a
// whole number of bytes.
std::optional<std::uint64_t> checked_byte_count(DType type, const Shape& shape);
// Does not check for overflow, so `shape` must have passed `checked_byte_count`.
std::uint64_t element_count(const Shape& shape);

}  // namespace checkpoint
