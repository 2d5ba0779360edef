#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "formats/safetensors/weight_map.h"
#include "ops/verify/tables.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

FixMaker table_fix(const Directory& directory) {
  return [&](const std::vector<std::string>& files) {
    return directory.remedies.restore_table(files);
  };
}

// The engine opens every safetensors file of the root, so any of them can stop it.
void check_table_files(const Directory& directory, Report& report) {
  std::vector<FaultyFile> faulty;
  for (const CatalogFile& file : directory.catalog.files()) {
    if (file.fault && !directory.catalog.has_index()) {
      faulty.push_back({file.name, *file.fault, "FreeToken reads its table from it"});
    }
  }
  report_file_faults(report, directory.folder(), faulty, table_fix(directory));
  if (directory.has_stale_weight_map) {
    const std::string path = directory.folder() / kWeightMapName;
    add(report, code::kPleStaleIndex,
        {.message = fmt::format("{} is left over from the download, and sends FreeToken's lookup "
                                "of the table to files that are not here",
                                path),
         .details = {"Without it, FreeToken looks at the files themselves."},
         .files = {std::string(kWeightMapName)},
         .fix = command::set_aside(path, ".unused")});
  }
  if (!directory.catalog.has_index()) {
    attempt(report, [&] { require_literal_path(directory.folder()); });
  }
}

void check_constants(FileSystem& fs, const Directory& directory, const TableSpec& spec,
                     Report& report) {
  std::vector<std::string> values;
  for (const std::string& name : {spec.sizes_name(), spec.offsets_name()}) {
    const FtwTensor* tensor = directory.find(name);
    // Whatever keeps them from being read has a finding of its own.
    if (!directory.index || tensor == nullptr ||
        tensor->bytes != spec.heads * sizeof(std::int64_t) || tensor->offset % kFtwAlignment != 0) {
      return;
    }
    std::optional<std::string> bytes =
        read_tensor(fs, directory.folder(), *directory.index, *tensor);
    if (!bytes) return;
    values.push_back(std::move(*bytes));
  }
  check_hash_constants(report, spec, bytes_of(values[0]), bytes_of(values[1]), directory.folder(),
                       directory.remedies.repair());
}

bool check_ple(FileSystem& fs, const Directory& directory, const Census& census, Report& report) {
  if (census.form == TableForm::kNvfp4 && !census.tensors().empty()) {
    add(report, code::kPleMismatch,
        {.message =
             fmt::format("the PLE table under {} is NVFP4, where FreeToken reads FP8 or BF16",
                         directory.folder().string()),
         .details = {"The download's own table files cannot be copied in. It has to be widened."},
         .fix = directory.remedies.restore_table({})});
    return false;
  }
  const bool whole = diagnose_table(report, census, directory.catalog, table_fix(directory));
  check_constants(fs, directory, census.spec, report);
  return whole;
}

void check_side_table(const Directory& directory, const SideTable& table, Report& report) {
  std::vector<std::string> details;
  for (const Input& input : table.tensors) {
    const StoredTensor* tensor = directory.catalog.find(input.name);
    if (tensor == nullptr) {
      if (!directory.catalog.has_blind_spot()) details.push_back("missing: " + input.name);
    } else if (tensor->shape != nullptr &&
               (!input.types.contains(tensor->dtype) || !fits(input, *tensor->shape))) {
      details.push_back(fmt::format("{}: expected {} {}, found {}", input.name,
                                    input.types.describe(), describe(input.shape),
                                    describe(tensor->dtype, *tensor->shape)));
    }
  }
  if (details.empty()) return;
  std::vector<std::string> lost =
      directory.index ? directory.index->side_files : std::vector<std::string>();
  std::erase_if(lost, [&](const std::string& name) { return directory.listing.has_file(name); });
  if (!lost.empty()) details.push_back("missing files: " + joined(lost));
  details.emplace_back(
      "It is read from safetensors files beside the shards. The rest is not corrupt.");
  add(report, code::kTableMissing,
      {fmt::format("the {} is missing under {}", table.name, directory.folder().string()),
       std::move(details), lost, directory.remedies.restore_table(lost)});
}

}  // namespace

void check_tables(FileSystem& fs, const Directory& directory, Report& report) {
  if (!directory.schema || !directory.has_tables()) return;
  const std::optional<Census>& census = directory.census;
  bool whole = true;
  const bool sound = attempt(report, [&] {
    check_table_files(directory, report);
    if (census) whole = check_ple(fs, directory, *census, report);
    for (const SideTable& table : directory.schema->side_tables)
      check_side_table(directory, table, report);
  });
  const bool passed = sound && whole;
  record_check(
      report, census ? "ple" : "tables", passed,
      passed && census && census->form
          ? fmt::format("{}, {}", counted(census->shards.size(), "shard"), describe(*census->form))
          : "");
}

}  // namespace checkpoint
