#include "inputs/table/stored_table.h"

#include <algorithm>
#include <array>

#include "base/floats.h"

namespace checkpoint {
namespace {

constexpr std::size_t kBlockValues = 32;
constexpr std::size_t kNibbleBytes = kBlockValues / 2;

constexpr std::array<RowTraits, 8> kFormats = {{
    {RowFormat::kFp8, "FP8", 24, "f8_e4m3", 1, 1, true},
    {RowFormat::kBf16, "BF16", 30, "", 1, 2, false},
    {RowFormat::kNvfp4, "NVFP4", 24, "nvfp4x16", kNvfp4Group, 9, false},
    {RowFormat::kQ80, "Q8_0", 8, "", kBlockValues, 34, false},
    {RowFormat::kQ51, "Q5_1", 7, "", kBlockValues, 24, false},
    {RowFormat::kQ50, "Q5_0", 6, "", kBlockValues, 22, true},
    {RowFormat::kQ40, "Q4_0", 2, "", kBlockValues, 18, false},
    {RowFormat::kIq4Nl, "IQ4_NL", 20, "", kBlockValues, 18, true},
}};

constexpr std::array<float, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};

// The low four bits of value `i`. They are in the block's last 16 bytes, whose low nibbles hold
// values 0-15 and whose high nibbles hold values 16-31.
unsigned four_bits(Bytes block, std::size_t i) {
  const unsigned byte = load<std::uint8_t>(block.last(kNibbleBytes), i % kNibbleBytes);
  return i < kNibbleBytes ? byte & 15 : byte >> 4;
}

// All five bits of value `i`. The 32-bit word before the nibbles holds each value's top bit.
unsigned five_bits(Bytes block, std::size_t i) {
  const auto top_bits = load<std::uint32_t>(block.last(kNibbleBytes + sizeof(std::uint32_t)));
  return (top_bits >> i & 1) << 4 | four_bits(block, i);
}

// Value `i` of a block, in steps of the block's scale.
float level_of(RowFormat format, Bytes block, std::size_t i) {
  switch (format) {
    case RowFormat::kQ80:
      return load<std::int8_t>(block.last(kBlockValues), i);
    case RowFormat::kQ51:
      return static_cast<float>(five_bits(block, i));
    case RowFormat::kQ50:
      return static_cast<float>(five_bits(block, i)) - 16;
    case RowFormat::kQ40:
      return static_cast<float>(four_bits(block, i)) - 8;
    default:
      return kIq4Levels[four_bits(block, i)];
  }
}

void decode_blocks(RowFormat format, Bytes stored, std::span<float> values) {
  const std::size_t block_bytes = traits_of(format).group_bytes;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Bytes block = stored.subspan(i / kBlockValues * block_bytes, block_bytes);
    values[i] = from_f16(load<std::uint16_t>(block)) * level_of(format, block, i % kBlockValues);
    if (format == RowFormat::kQ51) values[i] += from_f16(load<std::uint16_t>(block, 1));
  }
}

void decode_nvfp4(Bytes stored, std::span<float> values) {
  const Bytes scales = stored.subspan(values.size() / 2);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto code = static_cast<std::uint8_t>(load<std::uint8_t>(stored, i / 2) >> i % 2 * 4);
    values[i] = from_e2m1(code) * from_e4m3(load<std::uint8_t>(scales, i / kNvfp4Group));
  }
}

}  // namespace

std::span<const RowTraits> row_formats() { return kFormats; }

const RowTraits& traits_of(RowFormat format) {
  return *std::ranges::find(kFormats, format, &RowTraits::format);
}

std::string_view name_of(RowFormat format) { return traits_of(format).name; }

void decode_row(RowFormat format, float scale, Bytes stored, std::span<float> values) {
  if (format == RowFormat::kFp8 || format == RowFormat::kBf16) {
    widen(format == RowFormat::kFp8 ? DType::kE4M3 : DType::kBF16, stored, values);
  } else if (format == RowFormat::kNvfp4) {
    decode_nvfp4(stored, values);
  } else {
    decode_blocks(format, stored, values);
  }
  if (scale == 1) return;  // even multiplying by 1 would turn a signalling NaN into a quiet one
  for (float& value : values) value *= scale;
}

}  // namespace checkpoint
