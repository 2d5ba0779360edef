#include "model/transforms/scales.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "base/floats.h"

namespace checkpoint {
namespace {

constexpr std::size_t kBatch = 1024;

float as_used(float value, ScaleStorage stored) {
  return stored == ScaleStorage::kReciprocal ? 1.0F / value : value;
}

void cast(const TransformCall& call, ScaleStorage stored) {
  const Operand& operand = call.operands.front();
  std::array<float, kBatch> buffer{};
  for (std::size_t done = 0; done < call.units; done += kBatch) {
    const std::span values = std::span(buffer).first(std::min(kBatch, call.units - done));
    if (operand.count() == 1) {
      std::ranges::fill(values, widen_one(operand.type, operand.bytes));
    } else {
      widen(operand.type, operand.bytes.subspan(done * byte_width(operand.type)), values);
    }
    for (float& value : values) value = as_used(value, stored);
    narrow(values, call.type, call.out.subspan(done * byte_width(call.type)));
  }
}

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

TransformPtr cast_values(ScaleStorage stored) {
  return std::make_shared<Transform>(
      Transform{1, [=](const TransformCall& call) { cast(call, stored); }});
}

TransformPtr largest_value(ScaleStorage stored) {
  const auto apply = [=](const TransformCall& call) {
    float largest = -std::numeric_limits<float>::infinity();
    for (const Operand& operand : call.operands) {
      const float value = as_used(widen_one(operand.type, operand.bytes), stored);
      if (value > largest || std::isnan(value)) largest = value;  // a NaN must not be hidden
    }
    narrow({&largest, 1}, call.type, call.out);
  };
  return std::make_shared<Transform>(Transform{1, apply});
}

TransformPtr pad_rows(std::uint64_t width, std::uint64_t padded_width) {
  const auto apply = [=](const TransformCall& call) {
    const Operand& operand = call.operands.front();
    std::vector<float> row(padded_width);
    for (std::uint64_t i = 0; i < call.units; ++i) {
      widen(operand.type, operand.bytes.subspan(i * width * byte_width(operand.type)),
            std::span(row).first(width));
      narrow(row, call.type, call.out.subspan(i * padded_width * byte_width(call.type)));
    }
  };
  return std::make_shared<Transform>(Transform{padded_width, apply});
}

TransformPtr exponents_of_powers() {
  const auto apply = [](const TransformCall& call) {
    constexpr int kBias = 127;
    const Operand& scales = call.operands.front();
    for (std::size_t i = 0; i < call.units; ++i) {
      const float value = widen_one(scales.type, scales.bytes, i);
      int exponent = 0;
      if (std::frexp(value, &exponent) != 0.5F || exponent - 1 < -kBias) {
        throw BadValue(
            0, fmt::format("a scale is {}, but scale_fmt ue8m0 allows only powers of two", value));
      }
      call.out[i] = static_cast<std::byte>(exponent - 1 + kBias);
    }
  };
  return std::make_shared<Transform>(Transform{1, apply});
}

TransformPtr bounded_exponents(std::uint8_t largest) {
  const auto apply = [=](const TransformCall& call) {
    const Bytes scales = call.operands.front().bytes;
    std::uint8_t found = 0;
    for (const std::byte scale : scales) found = std::max(found, static_cast<std::uint8_t>(scale));
    if (found > largest) {
      throw BadValue(0, fmt::format("a scale byte is {}, and FreeToken's kernels overflow above {}",
                                    found, largest));
    }
    std::ranges::copy(scales, call.out.begin());
  };
  return std::make_shared<Transform>(Transform{1, apply});
}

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
