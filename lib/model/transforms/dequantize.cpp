#include "model/transforms/dequantize.h"

#include <array>
#include <vector>

#include "base/floats.h"

namespace checkpoint {
namespace {

// For a block of at least this many values, it is faster to compute a lookup table of all 256
// possible codes times the block's scale than to multiply each value.
constexpr std::uint64_t kTabledBlock = 1024;

struct Fp8Blocks {
  std::uint64_t across = 0;   // the number of blocks side by side in the matrix
  std::uint64_t rows = 0;     // of one block
  std::uint64_t columns = 0;  // of one block

  [[nodiscard]] float scale(const Operand& scales, std::uint64_t row, std::uint64_t block) const {
    const DType type = scales.type == DType::kU8 ? DType::kE8M0 : scales.type;
    return widen_one(type, scales.bytes, scales.count() == 1 ? 0 : row / rows * across + block);
  }
};

void multiply_each(const Fp8Blocks& blocks, const TransformCall& call) {
  std::vector<float> values(blocks.across * blocks.columns);
  for (std::uint64_t row = 0; row < call.units * blocks.rows; ++row) {
    widen(DType::kE4M3, call.operands[0].bytes.subspan(row * values.size()), values);
    for (std::uint64_t block = 0; block < blocks.across; ++block) {
      const float scale = blocks.scale(call.operands[1], row, block);
      for (float& value : std::span(values).subspan(block * blocks.columns, blocks.columns))
        value *= scale;
    }
    narrow(values, call.type, call.out.subspan(row * values.size() * byte_width(call.type)));
  }
}

using Bf16Table = std::array<std::uint16_t, 256>;

Bf16Table table_for(float scale) {
  Bf16Table table{};
  for (std::size_t code = 0; code < table.size(); ++code)
    table[code] = to_bf16(from_e4m3(static_cast<std::uint8_t>(code)) * scale);
  return table;
}

void look_up_run(const Bf16Table& table, Bytes codes, MutableBytes out) {
#pragma GCC unroll 8
  for (std::size_t i = 0; i < codes.size(); ++i) store(out, i, table[load<std::uint8_t>(codes, i)]);
}

void look_up_each(const Fp8Blocks& blocks, const TransformCall& call) {
  std::vector<Bf16Table> tables(blocks.across);
  for (std::uint64_t row = 0; row < call.units * blocks.rows; ++row) {
    for (std::uint64_t block = 0; block < blocks.across; ++block) {
      if (row % blocks.rows == 0)
        tables[block] = table_for(blocks.scale(call.operands[1], row, block));
      const std::uint64_t at = (row * blocks.across + block) * blocks.columns;
      look_up_run(tables[block], call.operands[0].bytes.subspan(at, blocks.columns),
                  call.out.subspan(at * sizeof(std::uint16_t)));
    }
  }
}

// A lookup table: [scale][byte of two codes] gives the two BF16 values, the first in the low half.
using Products = std::array<std::array<std::uint32_t, 256>, 256>;

void fill_products(Products& products) {
  for (unsigned scale = 0; scale < 256; ++scale) {
    const auto value = [&](unsigned code) -> std::uint32_t {
      return to_bf16(from_e2m1(static_cast<std::uint8_t>(code)) *
                     from_e4m3(static_cast<std::uint8_t>(scale)));
    };
    for (unsigned pair = 0; pair < 256; ++pair)
      products[scale][pair] = value(pair) | value(pair >> 4) << 16;
  }
}

}  // namespace

TransformPtr dequantize_fp8(std::uint64_t columns, std::uint64_t block_rows,
                            std::uint64_t block_columns) {
  const Fp8Blocks blocks{columns / block_columns, block_rows, block_columns};
  const auto apply = [=](const TransformCall& call) {
    if (call.type == DType::kBF16 && blocks.rows * blocks.columns >= kTabledBlock) {
      look_up_each(blocks, call);
    } else {
      multiply_each(blocks, call);
    }
  };
  return std::make_shared<Transform>(Transform{block_rows * columns, apply});
}

TransformPtr dequantize_nvfp4(std::uint64_t columns, ScaleStorage global) {
  const auto apply = [=](const TransformCall& call) {
    const Bytes codes = call.operands[0].bytes;
    const Bytes scales = call.operands[1].bytes;
    const float stored = widen_one(call.operands[2].type, call.operands[2].bytes);
    const float factor = global == ScaleStorage::kReciprocal ? 1.0F / stored : stored;
    std::vector<float> values(columns);
    for (std::uint64_t row = 0; row < call.units; ++row) {
      for (std::uint64_t column = 0; column < columns; ++column) {
        const std::uint64_t at = row * columns + column;
        const auto code =
            static_cast<std::uint8_t>(load<std::uint8_t>(codes, at / 2) >> at % 2 * 4);
        // The scales are multiplied first, as in the engine, so that both round alike.
        values[column] =
            from_e2m1(code) * (from_e4m3(load<std::uint8_t>(scales, at / kNvfp4Group)) * factor);
      }
      narrow(values, call.type, call.out.subspan(row * columns * byte_width(call.type)));
    }
  };
  return std::make_shared<Transform>(Transform{columns, apply});
}

TransformPtr widen_nvfp4_groups() {
  const auto products = std::make_shared<Products>();
  fill_products(*products);
  const auto apply = [products](const TransformCall& call) {
    const Bytes codes = call.operands[0].bytes;
    const Bytes scales = call.operands[1].bytes;
    const MutableBytes out = call.out;
    for (std::size_t group = 0; group < scales.size(); ++group) {
      const auto& values = (*products)[load<std::uint8_t>(scales, group)];
      for (std::size_t pair = group * kNvfp4Group / 2; pair < (group + 1) * kNvfp4Group / 2;
           ++pair) {
        store(out, pair, values[load<std::uint8_t>(codes, pair)]);
      }
    }
  };
  return std::make_shared<Transform>(Transform{kNvfp4Group, apply});
}

}  // namespace checkpoint
