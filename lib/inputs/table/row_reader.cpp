#include "inputs/table/row_reader.h"

#include <fmt/format.h>

#include "base/text.h"
#include "checkpoint/table.h"
#include "inputs/table/find_table.h"
#include "inputs/table/stored_table.h"

namespace checkpoint {
namespace {

// Enough for any published table, which has at most 33 files, yet low enough that several readers
// together stay under the usual open-file limit of 1,024.
constexpr std::size_t kMostOpenFiles = 40;

class ReportingTable : public Table {
 public:
  ReportingTable(StoredTable table, ReadMode mode) : reader_(std::move(table), mode) {}

  [[nodiscard]] const TableInfo& info() const override { return reader_.info(); }

  Report read_row(std::uint64_t row, std::span<float> values) override {
    Report report;
    attempt(report, [&] { reader_.read(row, values); });
    return report;
  }

 private:
  RowReader reader_;
};

}  // namespace

RowReader::RowReader(StoredTable table, ReadMode mode)
    : table_(std::move(table)), mode_(mode), pages_(table_.info.row_bytes + kPageBytes) {}

Bytes RowReader::fetch_direct(FileId file, std::uint64_t offset, std::size_t bytes) {
  if (!open_.contains(file)) {
    if (open_.size() == kMostOpenFiles) open_.clear();
    open_.emplace(file, table_.files[file].open());
  }
  const std::uint64_t skip = offset % kPageBytes;
  const MutableBytes pages = pages_.bytes().first(round_up(skip + bytes, kPageBytes));
  open_.at(file).read(offset - skip, pages, skip + bytes);
  return pages.subspan(skip, bytes);
}

Bytes RowReader::fetch_mapped(FileId file, std::uint64_t offset, std::size_t bytes) {
  if (!mapped_.contains(file)) {
    const SourceFile& source = table_.files[file];
    source.require_unchanged();
    mapped_[file] = platform::map_file(source.path(), source.info().size);
  }
  return {mapped_.at(file).get() + offset, bytes};
}

void RowReader::read(std::uint64_t row, std::span<float> values) {
  const TableInfo& table = table_.info;
  if (row >= table.rows) {
    fail(code::kUsageInvalid,
         {.message = fmt::format("the PLE table of {} has no row {}", table.path, with_commas(row)),
          .fix = fmt::format("give a row from 0 to {}", table.rows - 1)});
  }
  if (values.size() != table.width) {
    fail(code::kUsageInvalid, {.message = fmt::format("a row of {} does not fit {}", table.path,
                                                      counted(values.size(), "value")),
                               .fix = fmt::format("give room for exactly {}", table.width)});
  }
  row_.clear();
  for (const RowPart& part : table_.shards[row / table_.shard_rows]) {
    const std::uint64_t offset = part.offset + row % table_.shard_rows * part.bytes;
    const Bytes stored = mode_ == ReadMode::kDirect ? fetch_direct(part.file, offset, part.bytes)
                                                    : fetch_mapped(part.file, offset, part.bytes);
    row_.insert(row_.end(), stored.begin(), stored.end());
  }
  decode_row(table.format, table.scale, row_, values);
}

std::string_view name_of(TableHome home) {
  if (home == TableHome::kDownload) return "download";
  return home == TableHome::kFtw ? "ftw" : "gguf";
}

OpenedTable Table::open(const std::string& path, ReadMode mode) {
  OpenedTable opened;
  attempt(opened.report, [&] {
    if (std::optional<StoredTable> table =
            find_table(classify(real_file_system(), path), opened.report)) {
      opened.table = std::make_unique<ReportingTable>(std::move(*table), mode);
    }
  });
  return opened;
}

}  // namespace checkpoint
