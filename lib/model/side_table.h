// Side tables: large lookup tables that stay out of the FTW shards. The engine reads their rows
// from safetensors files in the directory's root, under the names that the download gives them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/ple_spec.h"
#include "model/schema/input.h"

namespace checkpoint {

// How a PLE table's values are stored. The config need not say, so the tensors decide.
enum class TableForm { kFp8, kBf16, kNvfp4 };
std::string_view describe(TableForm form);
// The engine cannot read NVFP4, so such a table is widened to BF16.
inline TableForm served_form(TableForm form) {
  return form == TableForm::kFp8 ? form : TableForm::kBf16;
}

struct SideTable {
  std::string name;            // as messages call it: "Engram table of layer 1"
  std::vector<Input> tensors;  // empty for the PLE table, whose tensors depend on its form
  std::optional<TableSpec> ple;

  // For the PLE table: its shards, their scales if it is NVFP4, and last its one scale.
  [[nodiscard]] std::vector<Input> tensors_in(TableForm form) const;
  // Without the PLE table's one scale.
  [[nodiscard]] std::uint64_t bytes_in(TableForm form) const;
};

SideTable ple_table(TableSpec spec);

// The key by which the engine finds a table tensor. For a PLE tensor it is the name from
// kTableInfix on, without leading zeros in the shard number. For any other it is the whole name.
std::string lookup_key(std::string_view tensor);

}  // namespace checkpoint
