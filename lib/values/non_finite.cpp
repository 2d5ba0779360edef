#include "values/non_finite.h"

#include <algorithm>
#include <limits>

namespace checkpoint {
namespace {

// How a type spells NaN and infinity: such an element, and no other, has `bits & mask == pattern`.
struct NonFiniteBits {
  std::size_t width = 0;  // in bytes; 0 if the type has no such element
  std::uint64_t mask = 0;
  std::uint64_t pattern = 0;
  std::uint64_t mantissa = 0;  // all clear in an infinity; 0 if the type has only NaN
};

NonFiniteBits non_finite_bits(DType type) {
  switch (type) {
    case DType::kBF16:
      return {2, 0x7F80, 0x7F80, 0x7F};
    case DType::kF16:
      return {2, 0x7C00, 0x7C00, 0x3FF};
    case DType::kF32:
      return {4, 0x7F80'0000, 0x7F80'0000, 0x7F'FFFF};
    case DType::kF64:
      return {8, 0x7FFULL << 52, 0x7FFULL << 52, (1ULL << 52) - 1};
    case DType::kE4M3:
      return {1, 0x7F, 0x7F};
    case DType::kE5M2:
      return {1, 0x7C, 0x7C, 0x3};
    case DType::kE8M0:
      return {1, 0xFF, 0xFF};
    case DType::kE4M3Fnuz:
    case DType::kE5M2Fnuz:
      return {1, 0xFF, 0x80};
    default:
      return {};
  }
}

template <typename Element>
[[gnu::always_inline]] inline std::optional<NonFinite> find_pattern(Bytes stored,
                                                                    const NonFiniteBits& bits) {
  constexpr std::size_t kChunk = 4096 / sizeof(Element);
  constexpr Element kAllSet = std::numeric_limits<Element>::max();
  const auto mask = static_cast<Element>(bits.mask);
  const auto pattern = static_cast<Element>(bits.pattern);
  const auto is_hit = [&](std::size_t i) { return (load<Element>(stored, i) & mask) == pattern; };
  const std::size_t count = stored.size() / sizeof(Element);
  for (std::size_t first = 0; first < count; first += kChunk) {
    const std::size_t end = std::min(count, first + kChunk);
    // This loop has no early exit, so that the compiler vectorizes it.
    Element hits = 0;
    for (std::size_t i = first; i < end; ++i) hits |= is_hit(i) ? kAllSet : Element{0};
    if (hits == 0) continue;
    std::size_t index = first;
    while (!is_hit(index)) ++index;
    return NonFinite{index,
                     bits.mantissa != 0 && (load<Element>(stored, index) & bits.mantissa) == 0};
  }
  return std::nullopt;
}

[[gnu::always_inline]] inline std::optional<NonFinite> find_bits(Bytes stored,
                                                                 const NonFiniteBits& bits) {
  switch (bits.width) {
    case 1:
      return find_pattern<std::uint8_t>(stored, bits);
    case 2:
      return find_pattern<std::uint16_t>(stored, bits);
    case 4:
      return find_pattern<std::uint32_t>(stored, bits);
    case 8:
      return find_pattern<std::uint64_t>(stored, bits);
    default:
      return std::nullopt;
  }
}

#ifdef __x86_64__
[[gnu::target("avx2")]] std::optional<NonFinite> find_bits_with_avx2(Bytes stored,
                                                                     const NonFiniteBits& bits) {
  return find_bits(stored, bits);
}
#endif

}  // namespace

std::optional<NonFinite> find_non_finite(DType type, Bytes stored) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return find_bits_with_avx2(stored, non_finite_bits(type));
#endif
  return find_bits(stored, non_finite_bits(type));
}

}  // namespace checkpoint
