// Reads rows of the PLE n-gram table from a download, an FTW directory or a GGUF file. See
// docs/ple-table.md.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "checkpoint/report.h"

namespace checkpoint {

// The kind of input that holds the table.
enum class TableHome { kDownload, kFtw, kGguf };
enum class RowFormat { kFp8, kBf16, kNvfp4, kQ80, kQ51, kQ50, kQ40, kIq4Nl };

std::string_view name_of(TableHome home);    // "download", "ftw" or "gguf"
std::string_view name_of(RowFormat format);  // "FP8", "IQ4_NL", ...

struct TableInfo {
  std::string path;
  TableHome home = TableHome::kDownload;
  RowFormat format = RowFormat::kFp8;
  std::uint64_t rows = 0;
  std::uint64_t width = 0;  // values in a row
  std::uint64_t row_bytes = 0;
  float scale = 1;  // the factor that every stored value is multiplied by
};

// How rows are read from the disk. Both modes return the same values.
enum class ReadMode {
  kDirect,  // bypasses the page cache, where the file system allows that
  kMapped,  // uses mmap: faster for repeated rows, but a file that shrinks raises SIGBUS
};

struct OpenedTable;

// Not thread-safe: open one for each thread. Its failures are findings, and are not thrown.
class Table {
 public:
  // `path` is a safetensors download, an FTW directory, a GGUF file, or org/name in the Hugging
  // Face cache. A folder needs to hold only config.json, the index and the table's files.
  static OpenedTable open(const std::string& path, ReadMode mode = ReadMode::kDirect);
  virtual ~Table() = default;

  [[nodiscard]] virtual const TableInfo& info() const = 0;
  // `values` must have info().width elements. They are unspecified unless the report is ok.
  [[nodiscard]] virtual Report read_row(std::uint64_t row, std::span<float> values) = 0;
};

struct OpenedTable {
  Report report;
  std::unique_ptr<Table> table;  // null unless the report is ok
};

}  // namespace checkpoint
