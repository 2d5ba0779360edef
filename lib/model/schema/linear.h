// A linear layer in the engine's form, whatever scheme its source has.
#pragma once

#include <string>
#include <vector>

#include "model/schema/builder.h"

namespace checkpoint {

enum class Bias { kNone, kPresent };

struct LinearPart {
  std::string module;
  std::uint64_t rows = 0;
};

// One of the engine's layers, whose rows are those of `parts` in turn.
struct Linear {
  std::string module;
  std::vector<LinearPart> parts;
  std::uint64_t columns = 0;
  Bias bias = Bias::kNone;
  std::uint64_t row_multiple = 1;  // zero rows are added up to it
};

void add_linear(SchemaBuilder& builder, const Linear& linear);
// One that has a single part, of the same name.
void add_linear(SchemaBuilder& builder, const std::string& module, std::uint64_t rows,
                std::uint64_t columns, Bias bias = Bias::kNone);
// One that the engine builds unquantized, and that no release quantizes, as in most vision towers.
void add_unquantized(SchemaBuilder& builder, const Linear& linear);
// One that the engine builds unquantized whatever the config says, such as a router. A quantized
// source is brought back to BF16.
TensorSpec& add_plain_linear(SchemaBuilder& builder, const std::string& module, std::uint64_t rows,
                             std::uint64_t columns);

}  // namespace checkpoint
