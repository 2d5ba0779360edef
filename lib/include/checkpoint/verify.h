// Checks that an FTW directory, a download or a table is complete, undamaged and servable.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/controls.h"
#include "checkpoint/report.h"
#include "checkpoint/smoke.h"

namespace checkpoint {

// How much to check. Each level includes the ones before it.
enum class Depth {
  kQuick,         // reads no weights
  kContent,       // also checks every byte against stored checksums or the Hub's hashes
  kSmoke,         // also runs a short inference, if the model is supported
  kSmokeRequired  // like kSmoke, but gives Status::kUnable if the inference cannot run
};

struct VerifyOptions {
  std::string path;  // a folder, org/name, a safetensors or GGUF file, an index, or a bundle
  Depth depth = Depth::kSmoke;
  std::string source;   // if given, the download to compare an FTW directory with
  bool strict = false;  // warnings and skipped checks become errors
  SmokeOptions smoke;
};

struct VerifyResult {
  Report report;
  std::string path;  // resolved
  std::string kind;  // "ftw", "download", "safetensors" or "gguf"; empty if it was not found
  std::optional<SmokeResult> smoke;
};

VerifyResult verify(const VerifyOptions& options, const Controls& controls = {});

}  // namespace checkpoint
