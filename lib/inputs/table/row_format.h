// The ways in which one row of the table is stored.
#pragma once

#include <span>

#include "base/bytes.h"
#include "checkpoint/table.h"

namespace checkpoint {

struct RowTraits {
  RowFormat format;
  std::string_view name;
  std::uint32_t ggml_type;
  // The value of strata.ple.format for a format that GGUF stores as plain I8; otherwise empty.
  std::string_view strata_format;
  std::uint64_t group_values;  // a row is a whole number of groups
  std::uint64_t group_bytes;
  // Whether every version of Strata reads this format.
  bool in_every_strata;

  [[nodiscard]] std::uint64_t row_bytes(std::uint64_t width) const {
    return width / group_values * group_bytes;
  }
  [[nodiscard]] bool is_plain_bytes() const { return !strata_format.empty(); }
};

std::span<const RowTraits> row_formats();
const RowTraits& traits_of(RowFormat format);

// An NVFP4 row is its codes, then its scales. The NaN codes of E4M3 decode as NaN.
void decode_row(RowFormat format, float scale, Bytes stored, std::span<float> values);

}  // namespace checkpoint
