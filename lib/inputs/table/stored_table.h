// How a complete PLE table is stored: the format of a row, and where each row lies. That is
// described in the same way for a download, an FTW directory and a GGUF file.
#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "checkpoint/table.h"
#include "plan/plan.h"

namespace checkpoint {

struct RowTraits {
  RowFormat format;
  std::string_view name;
  std::uint32_t ggml_type;
  // The value of strata.ple.format for a format that GGUF stores as plain I8; otherwise empty.
  std::string_view strata_format;
  std::uint64_t group_values;  // a row is a whole number of groups
  std::uint64_t group_bytes;
  // Whether every version of Strata reads this format.
  bool in_every_strata;

  [[nodiscard]] std::uint64_t row_bytes(std::uint64_t width) const {
    return width / group_values * group_bytes;
  }
  [[nodiscard]] bool is_plain_bytes() const { return !strata_format.empty(); }
};

std::span<const RowTraits> row_formats();
const RowTraits& traits_of(RowFormat format);

// An NVFP4 row is its codes, then its scales. The NaN codes of E4M3 decode as NaN.
void decode_row(RowFormat format, float scale, Bytes stored, std::span<float> values);

// An array in a file, with one fixed-size element for each row of a shard.
struct RowPart {
  FileId file = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;  // the size of one row's element
};

// A row is the concatenation of its elements in each part. There is one part, or two for NVFP4 in
// safetensors, which keeps codes and scales in separate tensors.
using TableShard = std::vector<RowPart>;

struct StoredTable {
  TableInfo info;
  std::vector<SourceFile> files;  // indexed by FileId; only files that hold part of the table
  std::uint64_t shard_rows = 0;
  std::vector<TableShard> shards;  // in numeric order
  std::shared_ptr<ReadOnlyFileSystem>
      remote;  // for a model on the Hub, what `files` are read through
};

}  // namespace checkpoint
