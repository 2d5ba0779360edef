#include "checkpoint/table.h"

#include "inputs/hub/cache.h"
#include "inputs/table/find_table.h"
#include "inputs/table/row_reader.h"

namespace checkpoint {
namespace {

class ReportingTable : public Table {
 public:
  ReportingTable(StoredTable table, ReadMode mode)
      : reader_(real_file_system(), std::move(table), mode) {}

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

std::string_view name_of(TableHome home) {
  if (home == TableHome::kDownload) return "download";
  return home == TableHome::kFtw ? "ftw" : "gguf";
}

OpenedTable Table::open(const std::string& path, ReadMode mode) {
  OpenedTable opened;
  attempt(opened.report, [&] {
    FileSystem& fs = real_file_system();
    if (std::optional<StoredTable> table = find_table(fs, locate(fs, path), opened.report)) {
      opened.table = std::make_unique<ReportingTable>(std::move(*table), mode);
    }
  });
  return opened;
}

}  // namespace checkpoint
