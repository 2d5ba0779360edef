// How the engine loads config.json. It asks transformers, whose class for the config's model_type
// fills in absent keys and refuses many values, even of keys that the engine never reads.
#pragma once

#include <string_view>

#include "model/config.h"

namespace checkpoint {

enum class ConfigLoader {
  kTransformers,  // the class that transformers has for model_type
  kOwnCode,       // the Python class that auto_map names; what it accepts cannot be known
  kPlainJson,     // transformers does not know model_type, so no absent key gets a default
};

ConfigLoader loader_of(const ModelConfig& config);

// The following are for ConfigLoader::kTransformers.

// Whether the class has a field of this name, such as "vision_config".
bool class_declares(std::string_view model_type, std::string_view key);
// Throws json.value for a value of another type than its field's, such as null, or 7 for 7.0.
void check_declared_types(const ModelConfig& config);

}  // namespace checkpoint
