// Whether the engine starts from a config, and from the files that lie beside it.
//
// This is separate from the schema, so that a model on which the engine would not start can still
// be described, and its tensors checked. Each family's own needs stand in its file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/findings.h"
#include "io/listing.h"
#include "model/config.h"

namespace checkpoint {

struct StartFolder {
  const Listing& listing;
  bool has_tower = false;  // whether any of its tensors belongs to a vision tower
  // The command that brings back a missing file, or empty if none is known to.
  std::function<Fix(const std::string& name)> restore;
  bool lacks_tower = false;  // the config describes a vision tower, and no tensor of it is there
};

// By the name that a tensor has in a download or in an FTW directory.
bool is_tower_tensor(std::string_view name);

// Adds the first error that keeps the engine from starting. If there is none, warns of flags that
// it needs and of files that it will miss. `make_schema` must have accepted the config.
void check_start(const ModelConfig& config, const StartFolder& folder, Report& report);

}  // namespace checkpoint
