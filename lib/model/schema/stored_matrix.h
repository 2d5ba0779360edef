// The source tensors that hold one weight matrix in a given scheme, as inputs and pieces of
// recipes.
#pragma once

#include <string>

#include "model/schema/builder.h"

namespace checkpoint {

class StoredMatrix {
 public:
  // `module` is the download's name for it. Throws if the scheme's blocks do not divide the matrix.
  StoredMatrix(const SchemaBuilder& builder, std::string module, const Scheme& scheme,
               std::uint64_t rows, std::uint64_t columns);

  [[nodiscard]] Input codes() const;  // the quantized values, or the plain ones
  [[nodiscard]] Input scale() const;
  [[nodiscard]] Input global_scale() const { return one_value(scheme_.global_scale); }
  [[nodiscard]] Input input_scale() const { return one_value(scheme_.input_scale); }

  // The block scales as the engine reads them. Scales that are packed as CSF are unpacked.
  [[nodiscard]] Piece scales() const;
  // NVFP4's global scale, repeated for each row.
  [[nodiscard]] Piece row_globals() const;
  // The matrix as plain values.
  [[nodiscard]] Piece dequantized() const;

  // The form of an output matrix that is joined from `rows` rows of matrices like this one. The
  // caller adds the names of its scales.
  [[nodiscard]] StoredForm joined_form(std::string module, std::uint64_t rows) const;

 private:
  [[nodiscard]] Input input(std::string_view suffix, DTypeSet types, Shape shape) const;
  [[nodiscard]] Input one_value(std::string_view suffix) const;

  [[nodiscard]] Piece unpacked_scales() const;

  std::string module_;
  Scheme scheme_;
  std::uint64_t rows_;
  std::uint64_t columns_;
  // The size of the block of values that share one scale.
  std::uint64_t block_rows_ = 1;
  std::uint64_t block_columns_;
};

// Joined matrices get one input scale, because they read the same activations: the largest of
// theirs.
Piece shared_input_scale(const std::vector<StoredMatrix>& matrices, const Scheme& scheme);

}  // namespace checkpoint
