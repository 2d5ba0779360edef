#include <cmath>
#include <cstring>
#include <vector>

#include "base/floats.h"
#include "model/transforms/dequantize.h"
#include "model/transforms/scales.h"
#include "model/transforms/transpose.h"
#include "support/catch.h"

namespace checkpoint::test {
namespace {

using U8s = std::vector<std::uint8_t>;
using U16s = std::vector<std::uint16_t>;
using U32s = std::vector<std::uint32_t>;
using Floats = std::vector<float>;

template <typename T>
Operand operand(DType type, const std::vector<T>& values) {
  return {type, std::as_bytes(std::span(values))};
}

template <typename T>
std::vector<T> made(const TransformPtr& transform, const std::vector<Operand>& operands, DType type,
                    std::uint64_t first, std::uint64_t units) {
  std::vector<T> out(units * transform->unit_elements);
  transform->apply({operands, first, units, type, std::as_writable_bytes(std::span(out))});
  return out;
}

template <typename T>
void check_transpose(DType type, std::uint64_t rows, std::uint64_t columns) {
  CAPTURE(rows, columns, sizeof(T));
  std::vector<T> matrix;
  for (std::uint32_t i = 0; i < rows * columns; ++i)
    matrix.push_back(static_cast<T>(i * 2654435761U >> 13));
  const std::uint64_t first = columns / 7;
  std::vector<T> expected;
  for (std::uint64_t column = first; column < columns; ++column) {
    for (std::uint64_t row = 0; row < rows; ++row)
      expected.push_back(matrix[row * columns + column]);
  }
  const bool same = made<T>(transpose(rows, columns), {operand(type, matrix)}, type, first,
                            columns - first) == expected;
  CHECK(same);
}

// Sixteen rows of four scales: row r has the base `base` + r, and the offsets 1, 2, 0 and 15.
U8s csf_run(std::uint8_t base) {
  U8s run;
  for (std::uint8_t row = 0; row < 16; ++row) run.push_back(static_cast<std::uint8_t>(base + row));
  for (int row = 0; row < 16; ++row) run.insert(run.end(), {0x21, 0xF0});
  return run;
}

}  // namespace

TEST_CASE("a transpose gives the columns that were asked for, whatever the tiles leave over") {
  CHECK(made<std::uint8_t>(transpose(2, 3), {operand(DType::kU8, U8s{1, 2, 3, 4, 5, 6})},
                           DType::kU8, 1, 2) == U8s{2, 5, 3, 6});
  for (const std::uint64_t rows : {1U, 8U, 16U, 71U, 256U, 277U}) {
    for (const std::uint64_t columns : {1U, 15U, 128U, 333U}) {
      check_transpose<std::uint8_t>(DType::kU8, rows, columns);
      check_transpose<std::uint16_t>(DType::kBF16, rows, columns);
    }
  }
}

TEST_CASE("a transpose rounds wider values to BF16") {
  const Floats wide = {1, -2, 1.00390625F, 1.01171875F};  // the last two are ties
  CHECK(made<std::uint16_t>(transpose(2, 2), {operand(DType::kF32, wide)}, DType::kBF16, 0, 2) ==
        U16s{0x3F80, 0x3F80, 0xC000, 0x3F82});
  const U16s half = {0x3C00, 0x4200, 0xB800, 0x0000};  // 1, 3, -0.5, 0
  CHECK(made<std::uint16_t>(transpose(2, 2), {operand(DType::kF16, half)}, DType::kBF16, 1, 1) ==
        U16s{0x4040, 0x0000});
}

TEST_CASE("a CSF scale is its row's base plus its offset, unless an exception names it") {
  const U8s second_run = csf_run(100);
  // For the last scale of the first run, and the second and the last of this one.
  const U32s exceptions = {0x0700'003F, 0x0900'0041, 0xFE00'007F};
  const U8s scales = made<std::uint8_t>(
      unpack_csf(32, 4), {operand(DType::kU8, second_run), operand(DType::kU32, exceptions)},
      DType::kE4M3, 1, 1);
  CHECK(U8s(scales.begin(), scales.begin() + 8) == U8s{101, 9, 100, 115, 102, 103, 101, 116});
  CHECK(U8s(scales.end() - 4, scales.end()) == U8s{116, 117, 115, 254});
}

TEST_CASE("a CSF exception just outside the matrix is refused") {
  const U8s run = csf_run(0);
  const auto unpack = [&](const U32s& exceptions) {
    return made<std::uint8_t>(unpack_csf(16, 4),
                              {operand(DType::kU8, run), operand(DType::kU32, exceptions)},
                              DType::kE4M3, 0, 1);
  };
  CHECK(unpack({}).back() == 30);
  CHECK(unpack({0x0100'003F}).back() == 1);
  CHECK_THROWS_AS(unpack({0x0100'0040}), BadValue);
}

TEST_CASE("exponents pass unchanged up to their bound") {
  const auto pass = [](const U8s& scales) {
    return made<std::uint8_t>(bounded_exponents(245), {operand(DType::kU8, scales)}, DType::kU8, 0,
                              scales.size());
  };
  CHECK(pass({0, 245, 127}) == U8s{0, 245, 127});
  CHECK_THROWS_AS(pass({0, 246, 127}), BadValue);
}

TEST_CASE("every E4M3 code widens to the value that its fields spell") {
  U8s codes;
  for (int code = 0; code < 256; ++code) codes.push_back(static_cast<std::uint8_t>(code));
  Floats values(codes.size());
  widen(DType::kE4M3, std::as_bytes(std::span(codes)), values);
  for (const std::uint8_t code : codes) {
    CAPTURE(+code);
    const int exponent = code >> 3 & 15;
    const float size = exponent == 0
                           ? std::ldexp(static_cast<float>(code & 7), -9)
                           : std::ldexp(static_cast<float>(8 + (code & 7)), exponent - 10);
    CHECK(((code & 0x7F) == 0x7F ? std::isnan(values[code])
                                 : values[code] == (code < 128 ? size : -size)));
  }
}

TEST_CASE("FP8 codes are multiplied by the scale of their block") {
  const U8s codes = {0x38, 0xC0, 0x3C, 0x01,
                     0x7E, 0x00, 0x30, 0xB8};  // 1, -2, 1.5, 2^-9, 448, 0, 0.5, -1
  const U8s exponents = {126, 130};
  const Floats values = made<float>(
      dequantize_fp8(4, 2, 2), {operand(DType::kE4M3, codes), operand(DType::kE8M0, exponents)},
      DType::kF32, 0, 1);
  CHECK(values == Floats{0.5F, -1, 12, 0.015625F, 224, 0, 4, -8});
}

TEST_CASE("large FP8 blocks give BF16 values, each under its own scale") {
  constexpr std::size_t kEdge = 32;
  U8s codes(4 * kEdge * kEdge, 0x3C);  // 1.5
  codes.back() = 0xC0;                 // -2
  const Floats scales = {1, 2, 4, 1.0078125F};
  const U16s values = made<std::uint16_t>(
      dequantize_fp8(2 * kEdge, kEdge, kEdge),
      {operand(DType::kE4M3, codes), operand(DType::kF32, scales)}, DType::kBF16, 0, 2);
  const auto at = [&](std::size_t row, std::size_t column) {
    return values[row * 2 * kEdge + column];
  };
  CHECK(U16s{at(31, 31), at(31, 32), at(32, 31)} == U16s{0x3FC0, 0x4040, 0x40C0});
  CHECK(U16s{at(32, 32), at(63, 63)} == U16s{0x3FC2, 0xC001});  // the first is a tie
}

}  // namespace checkpoint::test
