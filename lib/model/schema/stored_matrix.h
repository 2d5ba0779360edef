// The tensors that a download has for one weight matrix, under its scheme.
#pragma once

#include <string>

#include "model/schema/builder.h"

namespace checkpoint {

class StoredMatrix {
 public:
  // `module` as the download names it. Throws if the scheme's blocks do not divide the matrix.
  StoredMatrix(const SchemaBuilder& builder, std::string module, const Scheme& scheme,
               std::uint64_t rows, std::uint64_t columns);

  [[nodiscard]] Input codes() const;  // or the plain values
  [[nodiscard]] Input scale() const;
  [[nodiscard]] Input global_scale() const { return one_value(scheme_.global_scale); }
  [[nodiscard]] Input input_scale() const { return one_value(scheme_.input_scale); }

  // The block scales as the engine reads them, from CSF if the scheme says so.
  [[nodiscard]] Piece scales() const;
  // The global scale, once for each row.
  [[nodiscard]] Piece row_globals() const;
  [[nodiscard]] Piece dequantized() const;

 private:
  [[nodiscard]] Input input(std::string_view suffix, DTypeSet types, Shape shape) const;
  [[nodiscard]] Input one_value(std::string_view suffix) const;

  [[nodiscard]] Piece unpacked_scales() const;

  std::string module_;
  Scheme scheme_;
  std::uint64_t rows_;
  std::uint64_t columns_;
  std::uint64_t block_rows_ = 1;  // what one scale covers
  std::uint64_t block_columns_;
};

// The largest input scale of matrices that read the same activation.
Piece shared_input_scale(const std::vector<StoredMatrix>& matrices, const Scheme& scheme);

}  // namespace checkpoint
