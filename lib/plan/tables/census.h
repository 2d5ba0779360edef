// Which of the table's shards a folder has. Every tool uses it, so they all say the same.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/safetensors/catalog.h"
#include "model/ple_spec.h"

namespace checkpoint {

enum class TableForm { kFp8, kBf16, kNvfp4 };

std::string_view describe(TableForm form);

// The place of one tensor of the table.
struct Slot {
  const StoredTensor* tensor = nullptr;  // null unless some header has it
  std::string home;                      // the file that holds it or should; empty if unknown
  bool in_faulty_file = false;           // that file's fault is the cause, and is told apart
  std::vector<std::string> other_homes;  // further files that have it, with no index to decide

  [[nodiscard]] bool is_whole() const { return tensor != nullptr && !in_faulty_file; }
  [[nodiscard]] bool is_missing() const { return tensor == nullptr && !in_faulty_file; }
};

// Points into the catalog that it was taken from.
struct Census {
  TableSpec spec;
  std::optional<TableForm> form;  // of most shards; if there are none, what the config says
  std::vector<Slot> shards;
  std::vector<Slot> shard_scales;  // NVFP4 only
  Slot scale;
  std::vector<const StoredTensor*> unexpected;  // named as of the table, but with no place in it
  std::vector<std::string> lost_files;  // known to have held part of the table, but not which
  bool uncertain = false;               // a file that cannot be read may hold what seems missing

  [[nodiscard]] std::vector<std::uint64_t> missing_shards() const;
  // The tensors that are there and whole: shards in numeric order, then their scales.
  [[nodiscard]] std::vector<const StoredTensor*> tensors() const;
  [[nodiscard]] std::uint64_t bytes_in(TableForm stored) const;

  // Null if no slot has this name.
  Slot* slot_for(std::string_view tensor);
};

Census take_census(const Catalog& catalog, const TableSpec& spec);

// Whether the files are numbered and hold equal runs of the shards in name order, as published
// tables do. Such a set shows by itself which files are missing; they become the homes.
bool infer_homes_from_name_order(Census& census);

}  // namespace checkpoint
