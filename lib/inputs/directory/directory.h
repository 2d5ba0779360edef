// An FTW directory, read as far as it can be from its index, config and headers. Verification,
// inspection and repair all start here.
#pragma once

#include <memory>
#include <optional>

#include "formats/ftw/checksums.h"
#include "formats/ftw/journal.h"
#include "inputs/directory/remedies.h"
#include "io/listing.h"
#include "model/schema/schema.h"
#include "plan/tables/census.h"

namespace checkpoint {

// Its members point into each other, so it stays where it is made.
struct Directory {
  Listing listing;
  std::optional<FtwIndex> index;
  std::optional<Failure> index_fault;  // why there is none, if the file exists
  std::optional<Journal> journal;
  std::optional<ModelConfig> config;
  std::optional<Schema> schema;
  std::optional<Failure> config_fault;
  // Where the engine looks for side tables: by a leftover safetensors index if that leads to the
  // whole of them, else the root.
  Catalog catalog{{}};
  bool has_stale_weight_map = false;
  std::optional<Census> census;
  Remedies remedies;

  [[nodiscard]] const Path& folder() const { return listing.folder; }
  [[nodiscard]] bool has_tables() const {
    return schema && (schema->table || !schema->side_tables.empty());
  }
  [[nodiscard]] const FtwTensor* find(std::string_view tensor) const;
  // What the index shows of the options that it was converted with.
  [[nodiscard]] SchemaOptions schema_options() const;
};

// Whether a converter has been at work in this folder, finished or not.
bool is_ftw_directory(FileSystem& fs, const Path& folder);

// Throws only I/O errors. `source` is the download that the user named, if any.
std::unique_ptr<Directory> open_directory(FileSystem& fs, const Path& folder,
                                          const std::string& source = {});

// The directory's `remedies`, without reading its config or tables.
Remedies remedies_for(FileSystem& fs, const Listing& listing);

// Nothing if the file is absent. Throws checksums.damaged or unsupported.format.
std::optional<Checksums> read_checksums(FileSystem& fs, const Path& folder);

// All of a small tensor; nothing if the shards do not have it.
std::optional<std::string> read_tensor(FileSystem& fs, const Path& folder, const FtwIndex& index,
                                       const FtwTensor& tensor);

}  // namespace checkpoint
