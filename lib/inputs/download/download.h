// A safetensors download, read as far as it can be from its config, index and headers.
#pragma once

#include <memory>
#include <optional>

#include "formats/safetensors/file_faults.h"
#include "inputs/download/companions.h"
#include "inputs/hub/metadata.h"
#include "inputs/location.h"
#include "inputs/model_folder.h"
#include "plan/binding.h"

namespace checkpoint {

struct Download : ModelFolder {
  // Why its files cannot be told at all: it has no weights, or its index is unusable. `catalog`
  // then has whatever lies in the root, for inspection only.
  std::optional<Failure> scan_fault;
  HubMetadata hub;
  Companions companions;
  Binding binding;

  // Makes the command that downloads the given files again.
  [[nodiscard]] FixMaker refetch() const;
};

// Throws I/O errors, and a usage error or unsupported.format if `location` is no download.
std::unique_ptr<Download> open_download(const Location& location,
                                        const SchemaOptions& options = {});

}  // namespace checkpoint
