#include "inputs/table/find_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/floats.h"
#include "base/text.h"
#include "formats/safetensors/scan.h"
#include "formats/safetensors/weight_map.h"
#include "inputs/directory/directory.h"
#include "inputs/download/download.h"
#include "inputs/table/gguf_table.h"
#include "inputs/table/row_format.h"
#include "io/files.h"
#include "model/families/registry.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

TableSpec read_spec(FileSystem& fs, const Path& folder) {
  ModelConfig config = read_config(fs, folder);
  // The table does not depend on how the other weights are quantized, which we may not support.
  config.quantization = {};
  const std::string_view family = family_of(config).name;
  if (read_ple_layer(config.text)) {
    if (std::optional<TableSpec> spec = make_schema(config).table) return *spec;
  }
  fail(code::kTableNone,
       {.message = fmt::format("the {} model under {} has no PLE table", family, folder.string()),
        .fix = "give a model whose config.json has ple_layer_ids, or a table GGUF"});
}

RowFormat format_of(TableForm form) {
  if (form == TableForm::kFp8) return RowFormat::kFp8;
  return form == TableForm::kBf16 ? RowFormat::kBf16 : RowFormat::kNvfp4;
}

// The census leaves these to the report of their files.
std::vector<FaultyFile> faulty_table_files(const Catalog& catalog, const Census& census) {
  std::set<std::string> homes;
  const auto note = [&](const Slot& slot) {
    if (slot.in_faulty_file) homes.insert(slot.home);
  };
  std::ranges::for_each(census.shards, note);
  std::ranges::for_each(census.shard_scales, note);
  note(census.scale);
  std::vector<FaultyFile> faulty;
  for (const CatalogFile& file : catalog.files()) {
    if (homes.contains(file.name)) {
      faulty.push_back({file.name, *file.fault, "holds part of the PLE table"});
    } else if (file.fault && census.uncertain && file.data_start == 0) {
      faulty.push_back({file.name, *file.fault, "may hold part of the PLE table"});
    }
  }
  return faulty;
}

StoredTable map_rows(FileSystem& fs, const Catalog& catalog, const Census& census, TableHome home) {
  const RowFormat format = format_of(*census.form);
  StoredTable table{.info = {.path = catalog.folder(),
                             .home = home,
                             .format = format,
                             .rows = census.spec.rows(),
                             .width = census.spec.width,
                             .row_bytes = traits_of(format).row_bytes(census.spec.width)},
                    .shard_rows = census.spec.shard_rows};
  std::map<FileId, FileId> ids;
  const auto id_of = [&](const StoredTensor& tensor) {
    const auto [entry, is_new] = ids.emplace(tensor.file, ids.size());
    const CatalogFile& file = catalog.file_of(tensor);
    if (is_new) table.files.push_back({catalog.folder() / file.name, file.info});
    return entry->second;
  };
  const auto part_of = [&](const Slot& slot) {
    return RowPart{id_of(*slot.tensor), slot.tensor->offset, slot.tensor->bytes / table.shard_rows};
  };
  for (std::size_t number = 0; number < census.shards.size(); ++number) {
    TableShard& shard = table.shards.emplace_back(1, part_of(census.shards[number]));
    if (format == RowFormat::kNvfp4) shard.push_back(part_of(census.shard_scales[number]));
  }
  if (const StoredTensor* scale = census.scale.tensor) {
    id_of(*scale);
    table.info.scale = widen_one(scale->dtype, bytes_of(read_tensor(fs, catalog, *scale)));
  }
  return table;
}

std::optional<StoredTable> table_in(FileSystem& fs, const Catalog& catalog, const TableSpec& spec,
                                    TableHome home, const FixMaker& fix, Report& report) {
  Census census = take_census(catalog, spec);
  infer_homes_from_name_order(census);
  // A BF16 table needs no scale, but a file that cannot be read might hold one.
  if (!diagnose_table(report, census, catalog, fix) ||
      (census.uncertain && !census.scale.is_whole())) {
    report_file_faults(report, catalog.folder(), faulty_table_files(catalog, census), fix);
    return std::nullopt;
  }
  if (spec.width % traits_of(format_of(*census.form)).group_values != 0) {
    fail(
        code::kPleMismatch,
        {.message = fmt::format("the PLE table under {} is {}, which cannot hold rows of {} values",
                                catalog.folder().string(), describe(*census.form), spec.width),
         .fix = fix({std::string(kConfigName)})});
  }
  return map_rows(fs, catalog, census, home);
}

std::optional<StoredTable> table_in_ftw(FileSystem& fs, const Path& folder, Report& report) {
  const TableSpec spec = read_spec(fs, folder);
  const Listing listing = list_tree(fs, folder);
  const FixMaker fix = [&](const std::vector<std::string>& files) {
    return remedies_for(fs, listing).restore_table(files);
  };
  // The engine follows a safetensors index. One that leads nowhere is a leftover, and the files
  // themselves may still be whole.
  if (listing.has_file(kWeightMapName)) {
    Report ignored;
    std::optional<StoredTable> table;
    attempt(ignored, [&] {
      table = table_in(fs, scan_by_index(fs, folder), spec, TableHome::kFtw, fix, ignored);
    });
    if (table) return table;
  }
  return table_in(fs, scan_root(fs, listing), spec, TableHome::kFtw, fix, report);
}

std::optional<StoredTable> table_at(FileSystem& fs, const Path& path, Report& report) {
  if (!fs.info(path, Links::kFollow).is_directory()) return find_gguf_table(fs, path);
  if (fs.info(path / kIndexName, Links::kFollow).exists()) return table_in_ftw(fs, path, report);
  const std::unique_ptr<Download> download = scan_source(fs, path);
  return table_in(fs, download->catalog, read_spec(fs, path), TableHome::kDownload,
                  download->refetch(), report);
}

}  // namespace

std::optional<StoredTable> find_table(FileSystem& fs, const Path& path, Report& report) {
  std::optional<StoredTable> table;
  if (attempt(report, [&] { table = table_at(fs, path, report); }) && !table) {
    add(report, code::kPleIncomplete,
        {.message = fmt::format("the PLE table under {} is incomplete", path.string()),
         .fix = command::verify_quickly(path)});
  }
  return table;
}

}  // namespace checkpoint
