#include "ft-pack-ple/table_view.h"

#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/text.h"

namespace checkpoint::cli {

std::string table_text(const TableInfo& table) {
  return fmt::format("{}, {} of {}, {}{}", name_of(table.format), counted(table.rows, "row"),
                     table.width, byte_size(table.rows * table.row_bytes),
                     table.scale == 1 ? "" : fmt::format(", scale {}", table.scale));
}

JsonOut table_json(const TableInfo& table) {
  return {{"path", table.path},  {"home", name_of(table.home)}, {"format", name_of(table.format)},
          {"rows", table.rows},  {"width", table.width},        {"row_bytes", table.row_bytes},
          {"scale", table.scale}};
}

}  // namespace checkpoint::cli
