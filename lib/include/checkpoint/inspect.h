// What is in this folder or file? It describes and does not judge.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/report.h"
#include "checkpoint/table.h"

namespace checkpoint {

struct ModelFacts {
  std::string architecture;
  std::string family;  // empty if unknown to these tools
  std::string quantization;
  std::uint64_t layers = 0;  // these three are 0 if the config does not say
  std::uint64_t hidden_size = 0;
  std::uint64_t experts = 0;
};

struct PartSize {
  std::string name;  // "dense", "experts", "table", "vision" or "unused"
  std::uint64_t tensors = 0;
  std::uint64_t bytes = 0;
};

struct FileGroup {
  std::string role;  // "weights", "shards", "table" or "other"
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
};

// For the weights alone: caches come on top.
struct ServingNeeds {
  std::uint64_t disk_bytes = 0;
  std::uint64_t gpu_bytes = 0;
  std::uint64_t host_bytes = 0;   // experts, as the engine offloads them
  std::uint64_t table_bytes = 0;  // read from the disk, unless pinned in memory on request
};

struct TensorFacts {
  std::string name;
  std::string dtype;  // its safetensors name; empty if only an index tells of the tensor
  std::vector<std::uint64_t> shape;
  std::uint64_t bytes = 0;
  std::string file;  // in which it begins
  std::uint64_t offset = 0;
};

struct ShardFacts {
  std::string state;  // "present", "missing", "damaged" or "duplicate"
  std::string file;   // that holds it or should; empty if unknown
};

struct TableFacts {
  std::string format;  // empty if unknown
  std::uint64_t rows = 0;
  std::uint64_t width = 0;
  std::vector<ShardFacts> shards;  // none for a GGUF
};

struct Inspection {
  std::string path;    // resolved; for a bundle, of what it was made from
  std::string kind;    // "ftw", "download", "safetensors" or "gguf"
  std::string origin;  // where it came from, as far as it tells
  std::optional<ModelFacts> model;
  std::vector<PartSize> parts;
  std::vector<FileGroup> files;
  std::optional<ServingNeeds> serving;
  std::optional<TableFacts> table;
  std::vector<TensorFacts> tensors;  // only if asked for
  std::vector<float> row;            // likewise
  std::uint64_t bundle_bytes = 0;    // of the bundle that was written
  Report structure;                  // what `verify` finds at Depth::kQuick
};

struct InspectOptions {
  std::string path;                    // as for `verify`
  std::optional<std::string> tensors;  // list those that this shell pattern, or text, occurs in
  std::optional<std::uint64_t> row;    // read this row of the PLE table
  std::string bundle;                  // write a support bundle to this file
};

struct InspectResult {
  Report report;  // has errors only if what was asked for could not be shown
  std::optional<Inspection> inspection;
};

InspectResult inspect(const InspectOptions& options);

}  // namespace checkpoint
