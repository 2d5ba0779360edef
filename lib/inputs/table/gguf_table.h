// The table as a tensor of a GGUF file, which is how Strata and llama.cpp read it.
#pragma once

#include <string>

#include "formats/gguf/header.h"
#include "inputs/input.h"
#include "inputs/table/stored_table.h"

namespace checkpoint {

inline constexpr std::string_view kGgufTableName = "per_layer_token_embd.weight";
inline constexpr std::uint64_t kStrataWidth = 160;

struct GgufTable {
  TableInfo info;
  std::uint64_t data_offset = 0;  // the first row's offset in the file
  std::uint64_t other_tensors = 0;
  std::string architecture;  // `architecture` and `source` may be empty
  std::string source;

  [[nodiscard]] std::uint64_t end() const { return data_offset + info.rows * info.row_bytes; }
};

// Describes the table from the header alone, without checking that the file holds the rows. Throws
// gguf.no_table, gguf.bad_table, unsupported.format or limit.exceeded.
GgufTable describe_table_gguf(const GgufHeader& header, const std::string& file);

// Adds the checks "header", "ple" and "files", which test what Strata's reader requires. Reads no
// rows.
void check_table_gguf(const GgufFile& gguf, const Location& location, Report& report);

// Throws as `describe_table_gguf` does, and also if the file's size shows that rows are missing or
// shifted.
StoredTable find_gguf_table(const GgufHeader& header, const SourceFile& file);

// The header, with its padding, of a GGUF file that holds only this table. `source` is recorded as
// the table's origin.
std::string table_gguf_header(const TableInfo& info, const std::string& source);

// Whether a GGUF can carry this scale of FP8 or NVFP4 rows.
bool is_valid_gguf_scale(double scale);

}  // namespace checkpoint
