// A model's config.json, with the sidecars that the engine reads beside it.
#pragma once

#include <functional>
#include <string>

#include "base/json.h"
#include "io/file_system.h"

namespace checkpoint {

inline constexpr std::string_view kConfigName = "config.json";

struct ModelConfig {
  Json root;
  Json text;          // text_config, or the root of a text-only model
  Json quantization;  // absent for an unquantized model
  std::string architecture;
  std::string model_type;
  // Another JSON file of the folder; absent if there is none.
  std::function<Json(std::string_view name)> read_sidecar;
};

// Throws config.missing, json.syntax or json.value. `fs` must outlive the result.
ModelConfig read_config(ReadOnlyFileSystem& fs, const Path& folder);

}  // namespace checkpoint
