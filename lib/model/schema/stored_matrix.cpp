#include "model/schema/stored_matrix.h"

#include <fmt/format.h>

#include "model/transforms/dequantize.h"
#include "model/transforms/scales.h"

namespace checkpoint {

StoredMatrix::StoredMatrix(const SchemaBuilder& builder, std::string module, const Scheme& scheme,
                           std::uint64_t rows, std::uint64_t columns)
    : module_(std::move(module)),
      scheme_(scheme),
      rows_(rows),
      columns_(columns),
      block_columns_(columns) {
  const Encoding encoding = scheme.encoding;
  if (encoding == Encoding::kFp8Block) block_rows_ = block_columns_ = scheme.block;
  if (encoding == Encoding::kMxfp8 || encoding == Encoding::kMxfp4) block_columns_ = kMxGroup;
  if (encoding == Encoding::kNvfp4) block_columns_ = kNvfp4Group;
  const Shape tile =
      scheme.packed_scales ? Shape{kCsfRows, 2 * kNvfp4Group} : Shape{block_rows_, block_columns_};
  if (rows % tile[0] == 0 && columns % tile[1] == 0) return;
  const Json& settings = builder.config().quantization;
  fail(code::kQuantMismatch,
       {.message = fmt::format("{} declares {} as {}, but blocks of {} do not divide its shape {}",
                               settings.file(), module_, describe(encoding), describe(tile),
                               describe({rows, columns})),
        .files = {settings.file()},
        .fix = "if the module is stored unquantized, add it to the config's list of exceptions"});
}

Input StoredMatrix::input(std::string_view suffix, DTypeSet types, Shape shape) const {
  return {.name = fmt::format("{}.{}", module_, suffix),
          .types = types,
          .shape = std::move(shape),
          .declared = scheme_.encoding};
}

Input StoredMatrix::one_value(std::string_view suffix) const {
  Input value = input(suffix, kFloats, {});
  value.fit = Fit::kOneValue;
  return value;
}

Input StoredMatrix::codes() const {
  switch (scheme_.encoding) {
    case Encoding::kPlain:
      return input(scheme_.codes, kFloats, {rows_, columns_});
    case Encoding::kNvfp4:
      return input(scheme_.codes, {DType::kU8}, {rows_, columns_ / 2});
    case Encoding::kMxfp4:
      return input(scheme_.codes, {DType::kU8, DType::kI8}, {rows_, columns_ / 2});
    default:
      return input(scheme_.codes, {DType::kE4M3}, {rows_, columns_});
  }
}

Input StoredMatrix::scale() const {
  Input scale = input(scheme_.scale, kFloats, {rows_ / block_rows_, columns_ / block_columns_});
  if (!scheme_.other_scale_name.empty()) {
    scale.other_name = fmt::format("{}.{}", module_, scheme_.other_scale_name);
  }
  const Encoding encoding = scheme_.encoding;
  if (encoding == Encoding::kFp8Tensor || encoding == Encoding::kFp8Row)
    scale.fit = Fit::kOneOrPerRow;
  if (encoding == Encoding::kFp8Block) {
    scale.types = {DType::kBF16, DType::kF16, DType::kF32, DType::kE8M0};
  }
  if (encoding == Encoding::kNvfp4) scale.types = {DType::kE4M3};
  if (encoding == Encoding::kMxfp8 || encoding == Encoding::kMxfp4) {
    scale.types = {DType::kU8, DType::kE8M0};
  }
  return scale;
}

Piece StoredMatrix::unpacked_scales() const {
  const std::uint64_t across = columns_ / kNvfp4Group;
  const Input runs = input(fmt::format("{}.nvfp4_csf_fixed", scheme_.scale), {DType::kU8},
                           {rows_ / kCsfRows, kCsfRows * (1 + across / 2)});
  Input exceptions =
      input(fmt::format("{}.nvfp4_csf_exceptions", scheme_.scale), {DType::kU32}, {rows_ * across});
  exceptions.fit = Fit::kAtMost;
  exceptions.needed_whole = true;
  return {rows_ * across, {runs, exceptions}, unpack_csf(rows_, across)};
}

Piece StoredMatrix::scales() const {
  if (scheme_.packed_scales) return unpacked_scales();
  Piece piece = copy_of(scale());
  if (scheme_.largest_exponent < Scheme().largest_exponent) {
    piece.transform = bounded_exponents(scheme_.largest_exponent);
  }
  return piece;
}

Piece StoredMatrix::row_globals() const {
  return {rows_, {global_scale()}, cast_values(scheme_.globals)};
}

Piece StoredMatrix::dequantized() const {
  if (scheme_.packed_scales) {
    const Piece packed = unpacked_scales();
    return {rows_ * columns_,
            {codes(), packed.inputs[0], packed.inputs[1], global_scale()},
            with_unpacked_scales(packed.transform, dequantize_nvfp4(columns_, scheme_.globals))};
  }
  if (scheme_.encoding == Encoding::kNvfp4) {
    return {rows_ * columns_,
            {codes(), scale(), global_scale()},
            dequantize_nvfp4(columns_, scheme_.globals)};
  }
  return {
      rows_ * columns_, {codes(), scale()}, dequantize_fp8(columns_, block_rows_, block_columns_)};
}

StoredForm StoredMatrix::joined_form(std::string module, std::uint64_t rows) const {
  return {std::move(module), rows, columns_, scheme_.encoding, block_rows_, block_columns_};
}

Piece shared_input_scale(const std::vector<StoredMatrix>& matrices, const Scheme& scheme) {
  Piece piece{1, {}, largest_value(scheme.globals)};
  for (const StoredMatrix& matrix : matrices) piece.inputs.push_back(matrix.input_scale());
  return piece;
}

}  // namespace checkpoint
