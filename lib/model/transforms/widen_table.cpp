#include "model/transforms/widen_table.h"

#include <array>

#include "base/floats.h"

namespace checkpoint {
namespace {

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
