// A census lists the tensors that a side table (PLE or Engram) needs, and records for each whether
// a folder has it and in which file. Every tool works from it, so they all report the same faults.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/safetensors/catalog.h"
#include "model/schema/schema.h"

namespace checkpoint {

// One tensor that the table needs, and what the folder has of it.
struct CensusEntry {
  Input expected;
  bool optional = false;                 // a BF16 PLE table need not have a scale
  const StoredTensor* tensor = nullptr;  // null unless some file's header lists the tensor
  std::string file_name;  // the file that holds the tensor, or should hold it; empty if unknown
  bool in_faulty_file = false;  // the file is damaged, which is reported as a fault of the file
  // Other files that hold the tensor, if no index picks one.
  std::vector<std::string> duplicate_files;

  [[nodiscard]] bool is_present() const { return tensor != nullptr && !in_faulty_file; }
  [[nodiscard]] bool is_missing() const { return tensor == nullptr && !in_faulty_file; }
  // An optional tensor is still required if some file is known to have held it.
  [[nodiscard]] bool is_required() const { return !optional || !file_name.empty(); }
  // Whether the tensor exists, but with another type or shape than expected.
  [[nodiscard]] bool is_mismatched() const {
    return tensor != nullptr && !fits(expected, tensor->dtype, *tensor->shape);
  }
};

// The shards of a PLE table that a download stores as one tensor, as ranges of that.
struct CutShards {
  Shape shape;
  std::vector<std::string> names;
  std::vector<StoredTensor> tensors;
};

// A census points into the catalog that it was taken from.
struct Census {
  SideTable table;
  // For a PLE table, the form that most of its shards are stored in. If no shard is present, the
  // form that the config declares.
  std::optional<TableForm> form;
  std::vector<CensusEntry> slots;               // in the order of SideTable::tensors_in
  std::vector<const StoredTensor*> unexpected;  // named as part of the table, but fitting no slot
  // Missing files that held part of the table. Which tensors they held is unknown.
  std::vector<std::string> lost_files;
  bool uncertain = false;  // an unreadable file may hold the tensors that seem missing

  std::shared_ptr<const CutShards> cut_shards;  // null if the shards are stored as such

  // Whether the tensor of a slot is one of `cut_shards`, and so in no file's header.
  [[nodiscard]] bool is_cut_out(const StoredTensor& tensor) const {
    return cut_shards && tensor.shape == &cut_shards->shape;
  }
  // Whether every required tensor is there, in a sound file. Types and shapes are not looked at.
  [[nodiscard]] bool is_complete() const;
  [[nodiscard]] std::vector<const StoredTensor*> present_tensors() const;
  // The table's size in the form that an FTW directory holds it in.
  [[nodiscard]] std::uint64_t served_bytes() const;

  // The remaining methods are only for a PLE table.
  [[nodiscard]] const TableSpec& spec() const { return *table.ple; }
  [[nodiscard]] std::span<const CensusEntry> shards() const;
  [[nodiscard]] std::span<const CensusEntry> shard_scales()
      const;  // empty unless the table is NVFP4
  [[nodiscard]] const CensusEntry& scale() const { return slots.back(); }
  [[nodiscard]] std::vector<std::uint64_t> missing_shards() const;
};

// `recorded_files` are the table files that an FTW index lists. Those that are gone become the
// `lost_files`, unless the names of the remaining ones show which file held each tensor.
Census take_census(const Catalog& catalog, const SideTable& table,
                   const std::vector<std::string>& recorded_files = {});
// If a download has its whole PLE table as one tensor, makes that stand for the shards. The engine
// cannot read such a table, so this is not for an FTW directory.
void cut_whole_table(const Catalog& catalog, Census& census);

// Takes a census of each of the schema's side tables.
std::vector<Census> take_censuses(const Catalog& catalog, const Schema& schema,
                                  const std::vector<std::string>& recorded_files = {});

}  // namespace checkpoint
