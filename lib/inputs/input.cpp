#include "inputs/input.h"

#include <fmt/format.h>

#include "formats/safetensors/scan.h"
#include "inputs/bundle/bundle.h"

namespace checkpoint {

const ModelFolder* OpenedInput::folder() const {
  if (directory) return directory.get();
  return download.get();
}

OpenedInput open_input(const Location& location, const std::string& source) {
  OpenedInput input{location};
  switch (location.kind) {
    case InputKind::kFtw:
      input.directory = open_directory(location, source);
      break;
    case InputKind::kDownload:
      input.download = open_download(location);
      break;
    case InputKind::kSafetensors:
      input.safetensors = scan_file(*location.fs, location.path);
      break;
    case InputKind::kGguf: {
      GgufFile& file = input.gguf.emplace();
      file.fault = input_fault([&] { file.header = read_gguf(*location.fs, location.path); });
      break;
    }
    case InputKind::kBundle: {
      Bundle bundle = read_bundle(*location.fs, location.path);
      input = open_input(classify_resolved(*bundle.fs, bundle.subject));
      input.bundle = std::move(bundle.fs);
      break;
    }
    case InputKind::kOtherFile:
      fail(code::kUsageInvalid,
           {.message = fmt::format("{} is no folder, index, safetensors file, GGUF or bundle",
                                   location.path),
            .files = {location.path},
            .fix = "give the folder that holds config.json"});
  }
  return input;
}

}  // namespace checkpoint
