// Checks that an FTW directory, a download or a table is complete, undamaged and servable.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/chat.h"
#include "checkpoint/controls.h"
#include "checkpoint/grounds.h"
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

struct EngineOptions {
  std::string python{};  // as in ChatOptions
};

struct VerifyOptions {
  std::string path{};  // a folder, org/name, a safetensors or GGUF file, an index, or a bundle
  Depth depth = Depth::kSmoke;
  std::string source{};  // if given, the download to compare an FTW directory with
  bool strict = false;   // warnings and skipped checks become errors
  // Whatever asks something of the inference, here or in `chat`, needs at least Depth::kSmoke.
  SmokeOptions smoke{};
  std::vector<std::string> allow{};    // codes of findings that are to fail nothing
  std::vector<std::string> require{};  // names of checks that must not be skipped
  // If set, a chat is tried too.
  std::optional<ChatOptions> chat{};
  // If set, the installed FreeToken is asked whether it would start, at any depth. Otherwise it is
  // asked from Depth::kSmoke on, if there is an `ft` on the PATH.
  std::optional<EngineOptions> engine{};
  // The last three are for an FTW directory, and need at least Depth::kContent.
  bool id = false;          // compute the content id
  std::string expect_id{};  // if given, any other id is an error
  std::string against{};    // if given, another FTW directory from which any difference is an error
};

// How an FTW directory differs from another.
struct Comparison {
  std::string path;  // the other's, resolved
  std::string content_id;
  std::vector<std::string> tensors;  // that differ, or that only one of the two has
  std::vector<std::string> files;
  // On a built-in text, if both models can be run and have the same vocabulary: the mean
  // Kullback-Leibler divergence of the other's predictions from this one's, in nats, and the share
  // of tokens for which both rank the same one first.
  std::optional<double> kl_divergence;
  std::optional<double> same_top_token;
};

// Which bytes were shown to be right, by checksums, the Hub's hashes or the source.
enum class VerifiedBytes {
  kNone,     // or only some of the weights
  kWeights,  // a small file has changed, or has nothing to be compared with
  kAll,
  kSealed,  // all match their checksums, but some of those have only Grounds::kSealed
};

// What an FTW directory or a download records of where it came from. Any field may be empty.
struct RecordedOrigin {
  std::string repository;  // org/name on the Hub
  std::string revision;
  std::string converter;  // the name and version of the tool that wrote an FTW directory
  // The files that were converted although they were not those of `revision`, as in a fine-tune.
  std::vector<std::string> changed_sources;
};

struct VerifyResult {
  Report report;
  std::string path;  // resolved
  std::string kind;  // "ftw", "download", "safetensors" or "gguf"; empty if it was not found
  std::optional<SmokeResult> smoke;
  std::optional<ChatResult> chat;  // set once the template has been rendered
  VerifiedBytes verified_bytes = VerifiedBytes::kNone;
  std::optional<Grounds> grounds;  // the weakest in an FTW directory's checksums, if they were read
  std::string content_id;          // empty unless it was asked for, and all tensors could be read
  std::optional<Comparison> comparison;
  RecordedOrigin origin;
  bool has_changed_files = false;  // a small file is lost, added or edited
  ModelRun model_run = ModelRun::kNotWanted;
};

VerifyResult verify(const VerifyOptions& options, const Controls& controls = {});

}  // namespace checkpoint
