#include "model/transforms/packed_scales.h"

#include <fmt/format.h>

namespace checkpoint {
namespace {

constexpr unsigned kPositionBits = 24;

void unpack_row(std::uint8_t base, Bytes offsets, MutableBytes out) {
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    const auto pair = load<std::uint8_t>(offsets, i);
    out[2 * i] = static_cast<std::byte>(base + (pair & 15));
    out[2 * i + 1] = static_cast<std::byte>(base + (pair >> 4));
  }
}

// Applies the exceptions that fall into `out`, which is the part of the matrix that begins at
// position `first`. The whole matrix has `scales` positions.
void apply_exceptions(const Operand& exceptions, std::uint64_t scales, std::uint64_t first,
                      MutableBytes out) {
  for (std::size_t i = 0, count = exceptions.count(); i < count; ++i) {
    const auto word = load<std::uint32_t>(exceptions.bytes, i);
    const std::uint64_t position = word & ((1U << kPositionBits) - 1);
    if (position >= scales) {
      throw BadValue(1, fmt::format("CSF exception {} is at position {}, outside a matrix of {} "
                                    "scales",
                                    i, position, scales));
    }
    if (position >= first && position - first < out.size()) {
      out[position - first] = static_cast<std::byte>(word >> kPositionBits);
    }
  }
}

}  // namespace

TransformPtr unpack_csf(std::uint64_t rows, std::uint64_t columns) {
  const auto apply = [=](const TransformCall& call) {
    const std::uint64_t row_bytes = columns / 2;
    for (std::uint64_t row = 0; row < call.units * kCsfRows; ++row) {
      const Bytes run = call.operands[0].bytes.subspan(round_down(row, kCsfRows) * (1 + row_bytes));
      unpack_row(load<std::uint8_t>(run, row % kCsfRows),
                 run.subspan(kCsfRows + row % kCsfRows * row_bytes, row_bytes),
                 call.out.subspan(row * columns, columns));
    }
    apply_exceptions(call.operands[1], rows * columns, call.first_unit * kCsfRows * columns,
                     call.out);
  };
  return std::make_shared<Transform>(Transform{kCsfRows * columns, apply});
}

TransformPtr with_unpacked_scales(const TransformPtr& unpack, const TransformPtr& dequantize) {
  const auto apply = [=](const TransformCall& call) {
    std::vector<std::byte> scales(call.units * unpack->unit_elements);
    unpack->apply({call.operands.subspan(1, 2), call.first_unit, call.units, DType::kE4M3, scales});
    const std::vector<Operand> operands = {
        call.operands[0], {DType::kE4M3, scales}, call.operands[3]};
    dequantize->apply(
        {operands, call.first_unit * kCsfRows, call.units * kCsfRows, call.type, call.out});
  };
  return std::make_shared<Transform>(Transform{kCsfRows * dequantize->unit_elements, apply});
}

}  // namespace checkpoint
