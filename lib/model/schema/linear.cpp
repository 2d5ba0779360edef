#include "model/schema/linear.h"

#include <fmt/core.h>

#include "model/schema/stored_matrix.h"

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

  TensorSpec& add(std::string_view role, DTypeSet types, Shape shape, std::vector<Piece> pieces) {
    return builder_.add({fmt::format("{}.{}", module_, role),
                         types,
                         std::move(shape),
                         {Recipe{Run{std::move(pieces)}}}});
  }

  TensorSpec& add_weight(std::uint64_t row_multiple) {
    std::vector<Piece> pieces;
    for (const StoredMatrix& part : parts_) pieces.push_back(copy_of(part.codes()));
    Shape shape = stacked_shape(&StoredMatrix::codes);
    const std::uint64_t zero_rows = round_up(shape[0], row_multiple) - shape[0];
    if (zero_rows > 0) pieces.push_back({zero_rows * shape[1]});
    shape[0] += zero_rows;
    return add("weight", parts_.front().codes().types, std::move(shape), std::move(pieces));
  }

  void add_block_scales(std::string_view role, DTypeSet types) {
    std::vector<Piece> pieces;
    for (const StoredMatrix& part : parts_) pieces.push_back(part.scales());
    add(role, types, stacked_shape(&StoredMatrix::scale), std::move(pieces));
  }

  TensorSpec& add_per_row(std::string_view role, DTypeSet types,
                          const std::function<Piece(std::size_t part)>& piece_of) {
    std::vector<Piece> pieces;
    std::uint64_t rows = 0;
    for (std::size_t i = 0; i < parts_.size(); ++i)
      rows += pieces.emplace_back(piece_of(i)).elements;
    return add(role, types, {rows}, std::move(pieces));
  }

 private:
  [[nodiscard]] Shape stacked_shape(Input (StoredMatrix::*tensor)() const) const {
    Shape shape = {0, (parts_.front().*tensor)().shape[1]};
    for (const StoredMatrix& part : parts_) shape[0] += (part.*tensor)().shape[0];
    return shape;
  }

  SchemaBuilder& builder_;
  std::string module_;
  std::vector<StoredMatrix> parts_;
};

void add_scales(Joiner& joiner, const Linear& linear, const Scheme& scheme) {
  const std::vector<StoredMatrix>& parts = joiner.parts();
  if (scheme.encoding == Encoding::kNvfp4) {
    joiner.add_block_scales("weight_scale", {DType::kE4M3});
    joiner.add_per_row("weight_global", {DType::kF32},
                       [&](std::size_t i) { return parts[i].row_globals(); });
  } else if (scheme.encoding == Encoding::kMxfp8) {
    joiner.add_block_scales("weight_scale_inv", {DType::kU8});
  } else if (scheme.encoding == Encoding::kFp8Block) {
    joiner.add_block_scales("weight_scale_inv", parts.front().scale().types);
  } else {
    joiner.add_per_row("weight_scale", {DType::kF32}, [&](std::size_t i) {
      return Piece{linear.parts[i].rows, {parts[i].scale()}, cast_values()};
    });
  }
  if (!scheme.input_scale.empty()) {
    joiner.add("input_scale", {DType::kF32}, {}, {shared_input_scale(parts, scheme)});
  }
}

// Nothing if the scheme's blocks do not divide the matrix: it cannot have been quantized then.
std::optional<Piece> dequantized(const SchemaBuilder& builder, const std::string& source,
                                 const Scheme& scheme, std::uint64_t rows, std::uint64_t columns) {
  if (scheme.is_plain() || scheme.encoding == Encoding::kMxfp4) return std::nullopt;
  try {
    return StoredMatrix(builder, source, scheme, rows, columns).dequantized();
  } catch (const Failure& failure) {
    if (!failure.is(code::kQuantMismatch)) throw;
    return std::nullopt;
  }
}

// Any of the parts may be stored in the scheme, so each doubles the recipes.
void allow_undeclared(const SchemaBuilder& builder, const Linear& linear, const Scheme& scheme,
                      TensorSpec& weight) {
  for (std::size_t i = 0; i < linear.parts.size(); ++i) {
    const LinearPart& part = linear.parts[i];
    const std::optional<Piece> piece =
        dequantized(builder, builder.source_name(part.module), scheme, part.rows, linear.columns);
    if (!piece) continue;
    for (Recipe& recipe : std::vector(weight.recipes)) {
      recipe.front().pieces[i] = *piece;
      weight.recipes.push_back(std::move(recipe));
    }
  }
}

void add_joined(SchemaBuilder& builder, const Linear& linear, const Scheme& scheme) {
  const Habits& habits = builder.habits();
  Joiner joiner(builder, linear, scheme);
  TensorSpec& weight = joiner.add_weight(linear.row_multiple);
  if (scheme.is_plain()) {
    weight.cast_to = habits.cast_to;
    if (habits.undeclared) allow_undeclared(builder, linear, *habits.undeclared, weight);
  } else {
    add_scales(joiner, linear, scheme);
  }
  if (linear.bias == Bias::kNone) return;
  TensorSpec& bias = joiner.add_per_row("bias", kFloats, [&](std::size_t i) {
    const LinearPart& part = linear.parts[i];
    return copy_of({builder.source_name(part.module) + ".bias", kFloats, {part.rows}});
  });
  bias.cast_to = habits.cast_to;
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
  add_joined(builder, linear, scheme);
}

void add_linear(SchemaBuilder& builder, const std::string& module, std::uint64_t rows,
                std::uint64_t columns, Bias bias) {
  add_linear(builder, {module, {{module, rows}}, columns, bias});
}

void add_unquantized(SchemaBuilder& builder, const Linear& linear) {
  add_joined(builder, linear, {});
}

TensorSpec& add_plain_linear(SchemaBuilder& builder, const std::string& module, std::uint64_t rows,
                             std::uint64_t columns) {
  const std::string source = builder.source_name(module);
  const std::optional<Piece> piece =
      dequantized(builder, source, builder.declared_scheme(source), rows, columns);
  TensorSpec& weight = builder.copy_from(module + ".weight",
                                         StoredMatrix(builder, source, {}, rows, columns).codes());
  if (piece) weight.recipes.insert(weight.recipes.begin(), {Run{{*piece}}});
  return weight;
}

}  // namespace checkpoint
