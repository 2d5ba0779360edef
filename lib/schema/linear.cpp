#include "schema/linear.h"

#include <fmt/core.h>

#include "schema/stored_matrix.h"

namespace checkpoint {
namespace {

// Joins one tensor of each part into one of the layer.
class Joiner {
 public:
  Joiner(SchemaBuilder& builder, const Linear& linear, const Scheme& scheme)
      : builder_(builder), module_(linear.module) {
    for (const LinearPart& part : linear.parts) {
      parts_.emplace_back(builder, builder.source_name(part.module), scheme, part.rows,
                          linear.columns);
    }
  }

  [[nodiscard]] const std::vector<StoredMatrix>& parts() const { return parts_; }

  void add(std::string_view role, DTypeSet types, Shape shape, std::vector<Piece> pieces) {
    builder_.add({fmt::format("{}.{}", module_, role),
                  types,
                  std::move(shape),
                  {Recipe{Run{std::move(pieces)}}}});
  }

  void add_stacked(std::string_view role, DTypeSet types, Input (StoredMatrix::*tensor)() const,
                   std::uint64_t row_multiple = 1) {
    std::vector<Piece> pieces;
    Shape shape = {0, (parts_.front().*tensor)().shape[1]};
    for (const StoredMatrix& part : parts_) {
      pieces.push_back(copy_of((part.*tensor)()));
      shape[0] += pieces.back().inputs.front().shape[0];
    }
    const std::uint64_t zero_rows = round_up(shape[0], row_multiple) - shape[0];
    if (zero_rows > 0) pieces.push_back({zero_rows * shape[1]});
    shape[0] += zero_rows;
    add(role, types, std::move(shape), std::move(pieces));
  }

  void add_per_row(std::string_view role, DTypeSet types,
                   const std::function<Piece(std::size_t part)>& piece_of) {
    std::vector<Piece> pieces;
    std::uint64_t rows = 0;
    for (std::size_t i = 0; i < parts_.size(); ++i)
      rows += pieces.emplace_back(piece_of(i)).elements;
    add(role, types, {rows}, std::move(pieces));
  }

 private:
  SchemaBuilder& builder_;
  std::string module_;
  std::vector<StoredMatrix> parts_;
};

void add_scales(Joiner& joiner, const Linear& linear, const Scheme& scheme) {
  const std::vector<StoredMatrix>& parts = joiner.parts();
  if (scheme.encoding == Encoding::kNvfp4) {
    joiner.add_stacked("weight_scale", {DType::kE4M3}, &StoredMatrix::scale);
    joiner.add_per_row("weight_global", {DType::kF32},
                       [&](std::size_t i) { return parts[i].row_globals(); });
  } else if (scheme.encoding == Encoding::kMxfp8) {
    joiner.add_stacked("weight_scale_inv", {DType::kU8}, &StoredMatrix::scale);
  } else if (scheme.encoding == Encoding::kFp8Block) {
    joiner.add_stacked("weight_scale_inv", parts.front().scale().types, &StoredMatrix::scale);
  } else {
    joiner.add_per_row("weight_scale", {DType::kF32}, [&](std::size_t i) {
      return Piece{linear.parts[i].rows, {parts[i].scale()}, cast_values()};
    });
  }
  if (!scheme.input_scale.empty()) {
    joiner.add("input_scale", {DType::kF32}, {}, {shared_input_scale(parts, scheme)});
  }
}

}  // namespace

void add_linear(SchemaBuilder& builder, const Linear& linear) {
  std::vector<std::string> sources;
  for (const LinearPart& part : linear.parts) sources.push_back(builder.source_name(part.module));
  const Scheme scheme = builder.scheme_of(sources);
  if (scheme.encoding == Encoding::kMxfp4 || (linear.row_multiple > 1 && !scheme.is_plain())) {
    refuse_quantization(
        builder.config().quantization,
        fmt::format("FreeToken cannot serve {} as {}", sources.front(), describe(scheme.encoding)));
  }
  Joiner joiner(builder, linear, scheme);
  joiner.add_stacked("weight", joiner.parts().front().codes().types, &StoredMatrix::codes,
                     linear.row_multiple);
  if (!scheme.is_plain()) add_scales(joiner, linear, scheme);
  if (linear.bias == Bias::kPresent) {
    joiner.add_per_row("bias", kFloats, [&](std::size_t i) {
      return copy_of({sources[i] + ".bias", kFloats, {linear.parts[i].rows}});
    });
  }
}

void add_linear(SchemaBuilder& builder, const std::string& module, std::uint64_t rows,
                std::uint64_t columns, Bias bias) {
  add_linear(builder, {module, {{module, rows}}, columns, bias});
}

void add_plain_linear(SchemaBuilder& builder, const std::string& module, std::uint64_t rows,
                      std::uint64_t columns) {
  const std::string source = builder.source_name(module);
  std::vector<Recipe> recipes;
  try {
    const Scheme scheme = builder.scheme_of({source});
    if (!scheme.is_plain()) {
      recipes.push_back(
          {Run{{StoredMatrix(builder, source, scheme, rows, columns).dequantized()}}});
    }
  } catch (const Failure& failure) {
    // Configs often cover such a layer although it is too small to have been quantized.
    if (!failure.is(code::kQuantMismatch)) throw;
  }
  recipes.push_back({Run{{copy_of(StoredMatrix(builder, source, {}, rows, columns).codes())}}});
  builder.add({module + ".weight", kFloats, {rows, columns}, std::move(recipes)});
}

}  // namespace checkpoint
