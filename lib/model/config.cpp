#include "model/config.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/findings.h"
#include "io/files.h"

namespace checkpoint {

bool describes_tensors(std::string_view file) {
  return file == kConfigName || std::ranges::count(kSidecarNames, file) > 0;
}

ModelConfig read_config(ReadOnlyFileSystem& fs, const Path& folder) {
  const auto read_sidecar = [&fs, folder](std::string_view name) {
    return fs.info(folder / name, Links::kFollow).is_file() ? read_json(fs, folder / name) : Json();
  };
  Json root = read_sidecar(kConfigName);
  if (!root) {
    const Path path = folder / kConfigName;
    const bool is_link = fs.info(path, Links::kKeep).type == FileType::kLink;
    fail(code::kConfigMissing,
         {.message = fmt::format("{} is missing{}", path,
                                 is_link ? ": it is a broken link to " + fs.link_target(path) : ""),
          .details = {"It tells which model this is, and so which tensors are needed."},
          .files = {std::string(kConfigName)},
          .fix = "restore the file from where the model came"});
  }
  return make_config(std::move(root), read_sidecar);
}

ModelConfig make_config(Json root, std::function<Json(std::string_view name)> read_sidecar) {
  ModelConfig config{.root = std::move(root), .read_sidecar = std::move(read_sidecar)};
  config.text = config.root["text_config"].or_else(config.root);
  const Json architectures = config.root["architectures"];
  if (!architectures.truthy()) architectures.reject("a list that names the model's class");
  config.architecture = architectures.texts().front();
  config.model_type = config.root["model_type"].text_or("");
  config.quantization =
      config.root["quantization_config"].or_else(config.text["quantization_config"]);
  if (!config.quantization) {
    config.quantization = config.read_sidecar(kQuantSidecarName)["quantization"];
  }
  return config;
}

void refuse_model(const Json& config, std::string_view reason) {
  fail(code::kUnsupportedModel,
       {.message = fmt::format("{}: unsupported model: {}", config.file(), reason),
        .files = {config.file()},
        .fix = "use a release of the model that FreeToken serves"});
}

void refuse_value(const Json& value, std::string_view taken) {
  refuse_model(value, fmt::format("{} is {}, but FreeToken takes only {}", value.path(),
                                  value.shown(), taken));
}

void fail_no_forward_pass(const Json& config, std::string_view feature) {
  fail(code::kUnsupportedModel, {.message = fmt::format("there is no forward pass for {}", feature),
                                 .files = {config.file()},
                                 .fix = "try the directory in FreeToken itself"});
}

}  // namespace checkpoint
