#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "checks/directory_tables.h"
#include "formats/safetensors/weight_map.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

// The engine opens every safetensors file in the root, so a fault in any of them stops the load.
void check_table_files(const Directory& directory, Report& report) {
  std::vector<FaultyFile> faulty;
  for (const CatalogFile& file : directory.catalog.files()) {
    if (file.fault && !directory.catalog.has_index()) {
      faulty.push_back({file.name, *file.fault, "FreeToken reads its table from it"});
    }
  }
  report_file_faults(report, directory.folder(), faulty,
                     directory.remedies.restore_table_fix_maker());
  if (directory.has_stale_weight_map) {
    const std::string path = directory.folder() / kWeightMapName;
    add(report, code::kPleStaleIndex,
        {.message = fmt::format("{} is left over from the download, and sends FreeToken's lookup "
                                "of the table to files that are not here",
                                path),
         .details = {"Without it, FreeToken looks at the files themselves."},
         .files = {std::string(kWeightMapName)},
         .fix = command::set_aside({path})});
  }
  if (!directory.catalog.has_index()) {
    attempt(report, [&] { require_literal_path(directory.folder()); });
  }
}

// Without a schema, only the index tells which table files there should be.
void check_listed_files(const Directory& directory, Report& report) {
  std::vector<FaultyFile> faulty;
  for (const std::string& name : directory.index->side_files) {
    const auto& files = directory.catalog.files();
    const auto scanned = std::ranges::find(files, name, &CatalogFile::name);
    const Path path = directory.folder() / name;
    if (const std::optional<FileFault> fault =
            scanned != files.end()
                ? scanned->fault
                : absence_of(*directory.fs, path, directory.fs->info(path, Links::kFollow)))
      faulty.push_back({name, *fault, "the index lists it as part of the model"});
  }
  report_file_faults(report, directory.folder(), faulty, directory.remedies.repair_fix_maker());
}

void check_stored_constants(const Directory& directory, const TableSpec& spec, Report& report) {
  std::vector<std::string> values;
  for (const std::string& name : {spec.sizes_name(), spec.offsets_name()}) {
    const FtwTensor* tensor = directory.find(name);
    // If a constant cannot be read, another check reports why.
    if (!directory.index || tensor == nullptr ||
        tensor->bytes != spec.heads * sizeof(std::int64_t) || tensor->offset % kFtwAlignment != 0) {
      return;
    }
    std::optional<std::string> bytes = directory.read(*tensor);
    if (!bytes) return;
    values.push_back(std::move(*bytes));
  }
  check_hash_constants(report, spec, bytes_of(values[0]), bytes_of(values[1]), directory.folder(),
                       directory.remedies.repair());
}

bool check_side_table(const Directory& directory, const Census& census, Report& report) {
  if (census.form == TableForm::kNvfp4 && !census.present_tensors().empty()) {
    add(report, code::kPleMismatch,
        {.message =
             fmt::format("the PLE table under {} is NVFP4, where FreeToken reads FP8 or BF16",
                         directory.folder()),
         .details = {"The download's own table files cannot be copied in. It has to be widened."},
         .fix = directory.remedies.restore_table()});
    return false;
  }
  const bool whole = diagnose_table(report, census, directory.catalog,
                                    directory.remedies.restore_table_fix_maker());
  if (census.table.ple) check_stored_constants(directory, census.spec(), report);
  return whole;
}

}  // namespace

void check_tables(const Directory& directory, Report& report) {
  if (!directory.schema && directory.index && !directory.index->side_files.empty()) {
    if (!attempt(report, [&] { check_listed_files(directory, report); }))
      return record_check(report, "tables", /*passed=*/false);
    return skip_check(report, "tables",
                      "the files are whole; their tensors are not checked without a usable config");
  }
  if (directory.tables.empty()) return;
  bool whole = true;
  const bool sound = attempt(report, [&] {
    check_table_files(directory, report);
    for (const Census& census : directory.tables)
      whole &= check_side_table(directory, census, report);
  });
  const bool passed = sound && whole;
  const Census* ple = directory.ple();
  record_check(report, ple != nullptr ? "ple" : "tables", passed,
               passed && ple != nullptr && ple->form
                   ? fmt::format("{}, {}", counted(ple->shards().size(), "table shard"),
                                 describe(*ple->form))
                   : "");
}

}  // namespace checkpoint
