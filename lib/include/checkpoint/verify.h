// Checks that an FTW directory, a download or a table is complete, undamaged and servable.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/chat.h"
#include "checkpoint/controls.h"
#include "checkpoint/report.h"
#include "checkpoint/smoke.h"

namespace checkpoint {

// How much to check. Each level includes the ones before it.
enum class Depth {
  kQuick,         // reads no weights
  kContent,       // also checks every value, and every byte against checksums or the Hub's hashes
  kSmoke,         // also runs a short inference, if the model is supported
  kSmokeRequired  // like kSmoke, but gives Status::kUnable if the inference cannot run
};

struct VerifyOptions {
  std::string path;  // a folder, org/name, a safetensors or GGUF file, an index, or a bundle
  Depth depth = Depth::kSmoke;
  std::string source;   // if given, the download to compare an FTW directory with
  bool strict = false;  // warnings and skipped checks become errors
  SmokeOptions smoke;
  std::vector<std::string> allow;    // codes of findings that are to fail nothing
  std::vector<std::string> require;  // names of checks that must not be skipped
  // If set, a chat is tried too, unless `depth` leaves out the inference.
  std::optional<ChatOptions> chat;
};

// Which bytes were shown to be right, by checksums, the Hub's hashes or the source.
enum class VerifiedBytes {
  kNone,     // or only some of the weights
  kWeights,  // a small file has changed, or has nothing to be compared with
  kAll,
};

struct VerifyResult {
  Report report;
  std::string path;  // resolved
  std::string kind;  // "ftw", "download", "safetensors" or "gguf"; empty if it was not found
  std::optional<SmokeResult> smoke;
  std::optional<ChatResult> chat;  // set once the template has been rendered
  VerifiedBytes verified_bytes = VerifiedBytes::kNone;
};

VerifyResult verify(const VerifyOptions& options, const Controls& controls = {});

}  // namespace checkpoint
