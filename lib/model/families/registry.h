// The model families. Adding one takes a file in this folder and a line in registry.cpp.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/config.h"
#include "model/dialects/dialect.h"

namespace checkpoint {

class SchemaBuilder;

struct Family {
  std::string_view name;
  std::vector<std::string_view> architectures;
  void (*describe)(SchemaBuilder&);
  // Any other is refused.
  std::vector<std::string_view> dialects = {dialect::kUnquantized, dialect::kModelOpt,
                                            dialect::kFp8, dialect::kCompressedTensors};
};

std::span<const Family> families();
// By the first entry of `architectures`, as the engine chooses. Throws unsupported.model.
const Family& family_of(const ModelConfig& config);

}  // namespace checkpoint
