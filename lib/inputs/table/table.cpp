#include "checkpoint/table.h"

#include "inputs/table/find_table.h"
#include "inputs/table/row_reader.h"

namespace checkpoint {
namespace {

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
