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

}  // namespace checkpoint
