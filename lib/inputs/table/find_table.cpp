#include "inputs/table/find_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/floats.h"
#include "base/text.h"
#include "inputs/hub/hub_file_system.h"
#include "inputs/table/gguf_table.h"
#include "inputs/table/stored_table.h"
#include "io/files.h"
#include "model/families/registry.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

Census census_of_ple(const ModelFolder& model) {
  if (const Census* census = model.ple()) return *census;
  if (!model.config) throw Failure(*model.config_fault);
  // There may be no schema only because the other weights use an unsupported quantization. The
  // table does not depend on that, so try again without it.
  ModelConfig config = *model.config;
  config.quantization = {};
  const std::string_view family = family_of(config).name;
  if (read_ple_layer(config.text)) {
    const Schema schema = make_schema(config);
    if (const TableSpec* spec = schema.ple()) return take_census(model.catalog, ple_table(*spec));
  }
  fail(code::kTableNone,
       {.message = fmt::format("the {} model under {} has no PLE table", family, model.folder()),
        .fix = "give a model whose config.json has ple_layer_ids, or a table GGUF"});
}

RowFormat format_of(TableForm form) {
  if (form == TableForm::kFp8) return RowFormat::kFp8;
  return form == TableForm::kBf16 ? RowFormat::kBf16 : RowFormat::kNvfp4;
}

// The damaged files that hold, or may hold, part of the table. `diagnose_table` does not report
// them.
std::vector<FaultyFile> faulty_table_files(const Catalog& catalog, const Census& census) {
  std::set<std::string> holders;
  for (const CensusEntry& slot : census.slots) {
    if (slot.in_faulty_file) holders.insert(slot.file_name);
  }
  std::vector<FaultyFile> faulty;
  for (const CatalogFile& file : catalog.files()) {
    if (holders.contains(file.name)) {
      faulty.push_back({file.name, *file.fault, "holds part of the PLE table"});
    } else if (file.fault && census.uncertain && file.data_start == 0) {
      faulty.push_back({file.name, *file.fault, "may hold part of the PLE table"});
    }
  }
  return faulty;
}

std::optional<StoredTable> table_in(const ModelFolder& model, TableHome home, const FixMaker& fix,
                                    Report& report) {
  const Census census = census_of_ple(model);
  const Catalog& catalog = model.catalog;
  // A BF16 table needs no scale, but a file that cannot be read might hold one.
  if (!diagnose_table(report, census, catalog, fix) ||
      (census.uncertain && !census.scale().is_present())) {
    report_file_faults(report, catalog.folder(), faulty_table_files(catalog, census), fix);
    return std::nullopt;
  }
  if (census.spec().width % traits_of(format_of(*census.form)).group_values != 0) {
    fail(
        code::kPleMismatch,
        {.message = fmt::format("the PLE table under {} is {}, which cannot hold rows of {} values",
                                catalog.folder(), describe(*census.form), census.spec().width),
         .fix = fix({std::string(kConfigName)})});
  }
  return map_rows(catalog, census, home);
}

std::optional<StoredTable> table_of(const OpenedInput& input, Report& report) {
  if (const Directory* directory = input.directory.get())
    return table_in(*directory, TableHome::kFtw, directory->remedies.restore_table_fix_maker(),
                    report);
  if (const Download* download = input.download.get()) {
    if (download->scan_fault) throw Failure(*download->scan_fault);
    return table_in(*download, TableHome::kDownload, download->refetch(), report);
  }
  if (input.gguf->fault) throw Failure(*input.gguf->fault);
  const Location& file = input.location;
  return find_gguf_table(*input.gguf->header,
                         {*file.fs, file.path, file.fs->info(file.path, Links::kFollow)});
}

}  // namespace

StoredTable map_rows(const Catalog& catalog, const Census& census, TableHome home) {
  const RowFormat format = format_of(*census.form);
  StoredTable table{.info = {.path = catalog.folder(),
                             .home = home,
                             .format = format,
                             .rows = census.spec().rows(),
                             .width = census.spec().width,
                             .row_bytes = traits_of(format).row_bytes(census.spec().width)},
                    .shard_rows = census.spec().shard_rows};
  std::map<FileId, FileId> ids;
  const auto id_of = [&](const StoredTensor& tensor) {
    const auto [entry, is_new] = ids.emplace(tensor.file, ids.size());
    if (is_new) table.files.push_back(catalog.source(tensor.file));
    return entry->second;
  };
  const auto part_of = [&](const CensusEntry& slot) {
    return RowPart{id_of(*slot.tensor), slot.tensor->offset, slot.tensor->bytes / table.shard_rows};
  };
  for (std::size_t number = 0; number < census.shards().size(); ++number) {
    TableShard& shard = table.shards.emplace_back(1, part_of(census.shards()[number]));
    if (format == RowFormat::kNvfp4) shard.push_back(part_of(census.shard_scales()[number]));
  }
  if (const StoredTensor* scale = census.scale().tensor) {
    id_of(*scale);
    table.info.scale = widen_one(scale->dtype, bytes_of(catalog.read(*scale)));
  }
  return table;
}

std::optional<StoredTable> find_table(const OpenedInput& input, Report& report) {
  const Path& path = input.location.path;
  std::optional<StoredTable> table;
  if (attempt(report, [&] { table = table_of(input, report); }) && !table) {
    add(report, code::kPleIncomplete,
        {.message = fmt::format("the PLE table under {} is incomplete", path),
         .fix = command::verify_quickly(path)});
  }
  if (table) table->remote = input.location.hub;
  return table;
}

std::optional<StoredTable> find_table(const Location& location, Report& report) {
  const Location as_gguf{InputKind::kGguf, location.fs->resolve(location.path), location.fs};
  return find_table(open_input(location.is_folder() ? location : as_gguf), report);
}

}  // namespace checkpoint
