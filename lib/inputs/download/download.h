// A safetensors download, examined from its headers. Conversion and verification share this, so
// they find the same.
#pragma once

#include <memory>
#include <optional>

#include "inputs/download/companions.h"
#include "inputs/hub/metadata.h"
#include "plan/binding.h"
#include "plan/tables/census.h"

namespace checkpoint {

// Its members point into each other, so it stays where it is made.
struct Download {
  Listing listing;
  HubMetadata hub;
  Catalog catalog{{}};
  Companions companions;
  ModelConfig config;
  std::optional<Schema> schema;
  Binding binding;
  std::optional<Census> census;

  [[nodiscard]] const Path& folder() const { return listing.folder; }
  [[nodiscard]] FixMaker refetch() const;
};

// Lists the files and reads the headers. Throws if `path` is no download or has no tensors.
std::unique_ptr<Download> scan_source(FileSystem& fs, const Path& path);

// Reads the config and matches the tensors with it. Throws what `make_schema` does.
void interpret_source(FileSystem& fs, Download& download, const SchemaOptions& options);

// Adds the checks "config", "files", "tensors", "ple" and "tokenizer". Null if there was nothing
// to examine.
std::unique_ptr<Download> examine_download(FileSystem& fs, const Path& path,
                                           const SchemaOptions& options, Report& report);

// Of a finding of `examine_download`.
bool leaves_weights_usable(const Finding& finding);

}  // namespace checkpoint
