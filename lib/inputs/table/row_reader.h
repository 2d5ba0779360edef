// Reads single rows of the PLE table, decoded to floats.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "inputs/table/stored_table.h"
#include "io/files.h"
#include "io/platform.h"

namespace checkpoint {

// Not thread-safe. A file is opened when a row in it is first read.
class RowReader {
 public:
  explicit RowReader(StoredTable table, ReadMode mode = ReadMode::kDirect);

  [[nodiscard]] const TableInfo& info() const { return table_.info; }
  // Throws usage.invalid for a row past the end, or unless `values` has info().width elements.
  void read(std::uint64_t row, std::span<float> values);

 private:
  // The returned bytes are valid until the next call.
  Bytes fetch_direct(FileId file, std::uint64_t offset, std::size_t bytes);
  Bytes fetch_mapped(FileId file, std::uint64_t offset, std::size_t bytes);

  StoredTable table_;
  ReadMode mode_;
  AlignedBuffer pages_;
  std::vector<std::byte> row_;
  std::map<FileId, FileReader> open_;
  std::map<FileId, std::shared_ptr<const std::byte>> mapped_;
};

}  // namespace checkpoint
