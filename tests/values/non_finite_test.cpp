#include "values/non_finite.h"

#include <cmath>
#include <limits>

#include "support/catch.h"

namespace checkpoint::test {
namespace {

// What the element with these bits is found to be, among 5,000 zeros and at an odd address.
template <typename Bits>
std::string kind_of(DType type, Bits bits, std::size_t index = 4321) {
  std::string stored(1 + 5000 * sizeof(Bits), '\0');
  std::memcpy(&stored[1 + index * sizeof(Bits)], &bits, sizeof(Bits));
  const std::optional<NonFinite> found = find_non_finite(type, bytes_of(stored).subspan(1));
  if (!found) return "finite";
  if (found->index != index) return "misplaced";
  return found->is_infinity ? "infinity" : "NaN";
}

template <typename Number>
std::string kind_of_number(Number value) {
  if (std::isnan(value)) return "NaN";
  return std::isinf(value) ? "infinity" : "finite";
}

// The codes of a one-byte type that are of this kind.
std::vector<int> codes_that_are(const std::string& kind, DType type) {
  std::vector<int> codes;
  for (int code = 0; code < 256; ++code) {
    if (kind_of(type, static_cast<std::uint8_t>(code)) == kind) codes.push_back(code);
  }
  return codes;
}

}  // namespace

// The codes are those of the OCP specifications for FP8 and microscaling, and of ONNX for FNUZ.
TEST_CASE("each one-byte type has just the NaNs and infinities of its specification") {
  using Codes = std::vector<int>;
  CHECK(codes_that_are("NaN", DType::kE4M3) == Codes{0x7F, 0xFF});
  CHECK(codes_that_are("infinity", DType::kE4M3).empty());
  CHECK(codes_that_are("NaN", DType::kE5M2) == Codes{0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF});
  CHECK(codes_that_are("infinity", DType::kE5M2) == Codes{0x7C, 0xFC});
  CHECK(codes_that_are("NaN", DType::kE8M0) == Codes{0xFF});
  CHECK(codes_that_are("NaN", DType::kE4M3Fnuz) == Codes{0x80});
  CHECK(codes_that_are("NaN", DType::kE5M2Fnuz) == Codes{0x80});
  CHECK(codes_that_are("finite", DType::kU8).size() == 256);
}

TEST_CASE("wide types agree with the processor about NaN and infinity") {
  for (std::uint32_t top = 0; top <= 0xFFFF; ++top) {
    if (top % 128 > 1 && top % 128 < 127) continue;  // every exponent, with three mantissas
    const auto value = std::bit_cast<float>(top << 16);
    CAPTURE(top);
    REQUIRE(kind_of(DType::kBF16, static_cast<std::uint16_t>(top)) == kind_of_number(value));
    REQUIRE(kind_of(DType::kF32, value) == kind_of_number(value));
    REQUIRE(kind_of(DType::kF64, static_cast<double>(value)) == kind_of_number(value));
  }
  CHECK(kind_of(DType::kF32, std::uint32_t{0x7F800001}) == "NaN");
  CHECK(kind_of(DType::kF64, std::numeric_limits<double>::max()) == "finite");
  CHECK(kind_of(DType::kF16, std::uint16_t{0x7BFF}) == "finite");
  CHECK(kind_of(DType::kF16, std::uint16_t{0xFC00}) == "infinity");
  CHECK(kind_of(DType::kF16, std::uint16_t{0x7C01}) == "NaN");
}

TEST_CASE("a NaN is found in the first and the last place, and on either side of a chunk's end") {
  for (const std::size_t index : {0U, 2047U, 2048U, 4999U})
    CHECK(kind_of(DType::kBF16, std::uint16_t{0x7FC0}, index) == "NaN");
}

}  // namespace checkpoint::test
