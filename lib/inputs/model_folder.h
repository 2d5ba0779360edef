// What a download and an FTW directory have in common.
#pragma once

#include <optional>
#include <vector>

#include "io/listing.h"
#include "plan/tables/census.h"

namespace checkpoint {

// Its members point into each other, so it must not be moved or copied once it is filled.
struct ModelFolder {
  ReadOnlyFileSystem* fs = nullptr;
  Listing listing;
  std::optional<ModelConfig> config;
  std::optional<Schema> schema;
  std::optional<Failure> config_fault;  // why there is no config, or no schema for it
  Catalog catalog;                      // the tensors of the safetensors files in use
  std::vector<Census> tables;           // one for each side table of the schema

  [[nodiscard]] const Path& folder() const { return listing.folder; }
  // Null for a model without a PLE table.
  [[nodiscard]] const Census* ple() const;
  // Reads `config` and builds `schema` from it. If either step fails, sets `config_fault`.
  void read_model(const SchemaOptions& options);
};

}  // namespace checkpoint
