// A model's config.json, and access to the other JSON files (sidecars) that the engine reads.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "io/file_system.h"

namespace checkpoint {

inline constexpr std::string_view kConfigName = "config.json";
// Older ModelOpt exports declare their quantization only in this file.
inline constexpr std::string_view kQuantSidecarName = "hf_quant_config.json";
// The other files that may decide which tensors a model has.
inline constexpr auto kSidecarNames = std::to_array<std::string_view>(
    {kQuantSidecarName, "inference/config.json", "model_args.json"});

bool describes_tensors(std::string_view file);

struct ModelConfig {
  Json root;
  Json text;                 // text_config, or the root of a text-only model
  Json quantization;         // absent for an unquantized model
  std::string architecture;  // the first class name under "architectures"
  std::string model_type;
  // Reads another JSON file from the model's folder. The result is absent if the file is.
  std::function<Json(std::string_view name)> read_sidecar;

  // Whether the class wraps the text model together with a vision tower.
  [[nodiscard]] bool is_wrapped() const {
    return architecture.ends_with("ForConditionalGeneration");
  }
};

// From the content of config.json. Throws json.value.
ModelConfig make_config(Json root, std::function<Json(std::string_view name)> read_sidecar);

// Throws config.missing, json.syntax or json.value. `fs` must outlive the result.
ModelConfig read_config(ReadOnlyFileSystem& fs, const Path& folder);

// The two reasons for unsupported.model in a valid config: the engine cannot serve the model, or
// our own inference cannot run it. `config` is any value of the config, and gives the file's name.

// `reason` completes the sentence "unsupported model: ...".
[[noreturn]] void refuse_model(const Json& config, std::string_view reason);

// For one key's value. `taken` completes the sentence "FreeToken takes only ...".
[[noreturn]] void refuse_value(const Json& value, std::string_view taken);

// `feature` completes the sentence "there is no forward pass for ...".
[[noreturn]] void fail_no_forward_pass(const Json& config, std::string_view feature);

}  // namespace checkpoint
