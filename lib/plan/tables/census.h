// Which of a side table's tensors a folder has. Every tool uses it, so they all say the same.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/safetensors/catalog.h"
#include "model/schema/schema.h"

namespace checkpoint {

// One tensor that the table needs, and what the folder has of it.
struct Slot {
  Input expected;
  bool dispensable = false;              // a BF16 PLE table need not have a scale
  const StoredTensor* tensor = nullptr;  // null unless some header has it
  std::string home;                      // the file that holds it or should; empty if unknown
  bool in_faulty_file = false;           // which is reported as a fault of that file
  std::vector<std::string> other_homes;  // further files that have it, with no index to decide

  [[nodiscard]] bool is_present() const { return tensor != nullptr && !in_faulty_file; }
  [[nodiscard]] bool is_missing() const { return tensor == nullptr && !in_faulty_file; }
  // A dispensable tensor is still required if some file is known to have held it.
  [[nodiscard]] bool is_required() const { return !dispensable || !home.empty(); }
  // Whether a header has it with another type or shape than expected.
  [[nodiscard]] bool is_mismatched() const {
    return tensor != nullptr && !fits(expected, tensor->dtype, *tensor->shape);
  }
};

// Points into the catalog that it was taken from.
struct Census {
  SideTable table;
  // Of most of a PLE table's shards; if there are none, what the config says.
  std::optional<TableForm> form;
  std::vector<Slot> slots;                      // in the order of SideTable::tensors_in
  std::vector<const StoredTensor*> unexpected;  // named as part of the table, but fitting no slot
  std::vector<std::string> lost_files;  // known to have held part of the table, but not which
  bool uncertain = false;               // a file that cannot be read may hold what seems missing

  // Whether every required tensor is there, in a sound file. Types and shapes are not looked at.
  [[nodiscard]] bool is_complete() const;
  [[nodiscard]] std::vector<const StoredTensor*> present_tensors() const;
  // As an FTW directory holds the table.
  [[nodiscard]] std::uint64_t served_bytes() const;

  // These are only for a PLE table.
  [[nodiscard]] const TableSpec& spec() const { return *table.ple; }
  [[nodiscard]] std::span<const Slot> shards() const;
  [[nodiscard]] std::span<const Slot> shard_scales() const;  // empty unless it is NVFP4
  [[nodiscard]] const Slot& scale() const { return slots.back(); }
  [[nodiscard]] std::vector<std::uint64_t> missing_shards() const;
};

// `recorded_files` are the table files that an FTW index lists. Those that are gone become the
// `lost_files`, unless the names of the remaining ones show which file held each tensor.
Census take_census(const Catalog& catalog, const SideTable& table,
                   const std::vector<std::string>& recorded_files = {});
// One for each of the schema's side tables.
std::vector<Census> take_censuses(const Catalog& catalog, const Schema& schema,
                                  const std::vector<std::string>& recorded_files = {});

}  // namespace checkpoint
