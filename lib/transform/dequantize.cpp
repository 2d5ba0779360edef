#include "transform/dequantize.h"

#include <vector>

#include "base/floats.h"

namespace checkpoint {

TransformPtr dequantize_fp8(std::uint64_t columns, std::uint64_t block_rows,
                            std::uint64_t block_columns) {
  const auto apply = [=](const TransformCall& call) {
    const Operand& codes = call.operands[0];
    const Operand& scales = call.operands[1];
    const DType scale_type = scales.type == DType::kU8 ? DType::kE8M0 : scales.type;
    const std::uint64_t blocks_across = columns / block_columns;
    std::vector<float> values(columns);
    for (std::uint64_t row = 0; row < call.units * block_rows; ++row) {
      widen(DType::kE4M3, codes.bytes.subspan(row * columns), values);
      for (std::uint64_t block = 0; block < blocks_across; ++block) {
        const std::uint64_t at = scales.count() == 1 ? 0 : row / block_rows * blocks_across + block;
        const float scale = widen_one(scale_type, scales.bytes, at);
        for (float& value : std::span(values).subspan(block * block_columns, block_columns)) {
          value *= scale;
        }
      }
      narrow(values, call.type, call.out.subspan(row * columns * byte_width(call.type)));
    }
  };
  return std::make_shared<Transform>(Transform{block_rows * columns, apply});
}

TransformPtr dequantize_nvfp4(std::uint64_t columns, Stored global) {
  const auto apply = [=](const TransformCall& call) {
    const Bytes codes = call.operands[0].bytes;
    const Bytes scales = call.operands[1].bytes;
    const float stored = widen_one(call.operands[2].type, call.operands[2].bytes);
    const float factor = global == Stored::kReciprocal ? 1.0F / stored : stored;
    std::vector<float> values(columns);
    for (std::uint64_t row = 0; row < call.units; ++row) {
      for (std::uint64_t column = 0; column < columns; ++column) {
        const std::uint64_t at = row * columns + column;
        const auto code =
            static_cast<std::uint8_t>(load<std::uint8_t>(codes, at / 2) >> at % 2 * 4);
        // The scales are multiplied first, as in the engine, so that both round alike.
        values[column] =
            from_e2m1(code) * (from_e4m3(load<std::uint8_t>(scales, at / 16)) * factor);
      }
      narrow(values, call.type, call.out.subspan(row * columns * byte_width(call.type)));
    }
  };
  return std::make_shared<Transform>(Transform{columns, apply});
}

}  // namespace checkpoint
