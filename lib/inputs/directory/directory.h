// An FTW directory, read as far as it can be from its index, config and headers. Verification,
// inspection and repair all start here.
#pragma once

#include <memory>
#include <optional>

#include "formats/ftw/checksums.h"
#include "formats/ftw/journal.h"
#include "inputs/directory/remedies.h"
#include "inputs/location.h"
#include "inputs/model_folder.h"

namespace checkpoint {

// Neither is set if the directory has no checksum file.
struct StoredChecksums {
  std::optional<Checksums> value;
  std::optional<Failure> fault;  // checksums.damaged or unsupported.format
};

// `catalog` has the files in which the engine would look for side tables: those that a leftover
// safetensors index names, if they hold all of the tables, and otherwise those in the root.
class Directory : public ModelFolder {
 public:
  std::optional<FtwIndex> index;
  std::optional<Failure> index_fault;  // why there is none, if the file exists
  std::optional<Journal> journal;      // of an unfinished conversion
  bool has_stale_weight_map = false;   // a leftover safetensors index that would mislead the engine
  Remedies remedies;

  // Read on first use, since a quick check does without them. Not for several threads at once.
  [[nodiscard]] const StoredChecksums& checksums() const;
  [[nodiscard]] const FtwTensor* find(std::string_view tensor) const;
  // All of a small tensor; nothing if a shard that it lies in is missing or of the wrong size.
  [[nodiscard]] std::optional<std::string> read(const FtwTensor& tensor) const;
  // The options that it was converted with, as far as its tensors' names show them.
  [[nodiscard]] SchemaOptions schema_options() const;

 private:
  mutable std::optional<StoredChecksums> checksums_;
};

// Throws only I/O errors. `source` is the download that the user named, if any.
std::unique_ptr<Directory> open_directory(const Location& location, const std::string& source = {});

}  // namespace checkpoint
