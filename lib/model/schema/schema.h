// From the config alone: every tensor that the engine needs, and which source tensors make it.
// Conversion follows the recipes; verification needs only the names, types and shapes.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/ftw/format.h"
#include "model/config.h"
#include "model/dialects/encoding.h"
#include "model/schema/input.h"
#include "model/side_table.h"

namespace checkpoint {

// Consecutive elements of an output tensor: zeros if there are no inputs, else one input as it
// is (cast, if the output's type cannot be its own), or what a transform makes of them.
struct Piece {
  std::uint64_t elements = 0;
  std::vector<Input> inputs;
  TransformPtr transform;
  std::uint64_t slices = 1;  // equal parts of the inputs, each of which is transformed on its own
};

Piece copy_of(Input input);
// Each matrix of a stack: the input's first axis counts them, and its second their rows.
Piece transposed(Input stack);

// Pieces repeated, as for each expert.
struct Run {
  std::vector<Piece> pieces;
  std::uint64_t repeat = 1;
};

using Recipe = std::vector<Run>;

enum class Part { kDense, kExperts, kVision };

struct TensorSpec {
  std::string name;
  DTypeSet types = kFloats;  // the source's own type if it is among them, else the first
  Shape shape;
  std::vector<Recipe> recipes;  // one for each way that downloads store it
  TensorKind kind = TensorKind::kWeight;
  Part part = Part::kDense;
  bool optional = false;
  std::optional<DType> cast_to;  // what is written, where the engine's own converter casts
};

struct DropRule {
  std::string reason;
  std::function<bool(std::string_view name)> takes;
};

// Another beginning that source names may have.
struct Respelling {
  std::string usual;
  std::string other;
};

struct Schema {
  std::string family;
  std::string dialect;
  std::set<Encoding> encodings;  // the quantized ones in use
  std::vector<TensorSpec> tensors;
  std::vector<std::string> bank_formats;  // of each MoE layer
  std::vector<SideTable> side_tables;
  std::vector<std::string> served_files;  // that the engine reads, besides config and tokenizer
  std::vector<DropRule> drops;
  std::vector<Respelling> respellings;

  // Null for a model without a PLE table.
  [[nodiscard]] const TableSpec* ple() const;
  [[nodiscard]] BankFormats banks() const;
  [[nodiscard]] std::string quantization() const;  // "MXFP8, NVFP4 (ModelOpt)"
};

struct SchemaOptions {
  std::string nvfp4_kernel;  // for the experts; empty for the portable one
};

// Throws unsupported.*, json.value or limit.exceeded.
Schema make_schema(const ModelConfig& config, const SchemaOptions& options = {});

// Whether the shape is one that the input allows.
bool fits(const Input& input, const Shape& shape);
// Likewise, and the type too.
bool fits(const Input& input, DType type, const Shape& shape);

// An input's name for one repetition.
std::string name_at(std::string_view pattern, std::uint64_t repetition);

}  // namespace checkpoint
