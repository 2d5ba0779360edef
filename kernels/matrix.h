// A weight matrix in its stored form, and the part of it that is in a back end's memory.
#pragma once

#include <span>

#include "kernels/operations.h"

namespace checkpoint::kernels {

// Where weights come from. Safe to share between threads.
class Storage {
 public:
  virtual ~Storage() = default;
  virtual void read(std::uint64_t offset, std::span<std::byte> into) const = 0;
};

// weight[r][c] = code[r][c] * block_scale[r / block_rows][c / block_columns] * row_scale[r]
struct Form {
  Number codes = Number::kBF16;
  std::size_t columns = 0;
  Number block_scales = Number::kF32;
  std::size_t block_rows = 1;
  unsigned block_column_bits = 0;  // a block is 2^bits columns, at least 16; 0 without blocks
  std::size_t scales_per_row = 0;  // of blocks, with any padding
  bool has_row_scales = false;     // which are F32

  [[nodiscard]] CHECKPOINT_ANYWHERE bool has_blocks() const { return block_column_bits != 0; }
};

// Some rows, from the start of a block.
struct Slab {
  Form form;
  std::size_t rows = 0;
  const std::uint8_t* codes = nullptr;
  const std::uint8_t* block_scales = nullptr;
  const float* row_scales = nullptr;

  [[nodiscard]] CHECKPOINT_ANYWHERE const std::uint8_t* codes_of(std::size_t row) const {
    return codes + row * bytes_for(form.codes, form.columns);
  }
  [[nodiscard]] CHECKPOINT_ANYWHERE const std::uint8_t* scales_of(std::size_t row) const {
    return block_scales + bytes_for(form.block_scales, row / form.block_rows * form.scales_per_row);
  }
};

// out[token][row] = dot(slab's row, in[token])
struct Product {
  Slab slab;
  std::size_t tokens = 0;
  Grid in;
  Grid out;
};

struct Matrix {
  Form form;
  std::size_t rows = 0;
  const Storage* storage = nullptr;
  std::uint64_t codes_at = 0;  // which also tells one matrix of a storage from another
  std::uint64_t block_scales_at = 0;
  std::uint64_t row_scales_at = 0;
  bool worth_keeping = true;  // false for an expert, which the next token may not need

  // The memory that a slab of `count` rows takes: a multiple of 64 bytes.
  [[nodiscard]] std::size_t slab_bytes(std::size_t count) const;
  // How many rows make a slab of about `bytes`: whole blocks and tiles, and at least one.
  [[nodiscard]] std::size_t rows_within(std::size_t bytes) const;
  void read_slab(std::size_t first, std::size_t count, std::byte* into) const;
  // What `read_slab` left in `memory`, or in a copy of it.
  [[nodiscard]] Slab slab_at(const std::byte* memory, std::size_t count) const;
};

}  // namespace checkpoint::kernels
