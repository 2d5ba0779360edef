#include "inputs/download/download.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "formats/safetensors/scan.h"
#include "inputs/download/file_checks.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

[[noreturn]] void refuse_gguf(const Path& path) {
  fail(code::kUnsupportedFormat,
       {.message = fmt::format("{} is GGUF, which is unsupported as a source", path.string()),
        .details = {"FreeToken serves a GGUF file as it is, with no conversion."},
        .files = {path},
        .fix = "give the folder of the model's safetensors release"});
}

void require_folder(FileSystem& fs, const Path& path) {
  if (fs.info(path, Links::kFollow).is_directory()) return;
  if (lowercase(path.extension().native()) == ".gguf") refuse_gguf(path);
  fail(code::kUsageInvalid, {.message = fmt::format("{} is not a folder", path.string()),
                             .files = {path},
                             .fix = "give the folder that holds config.json and the weights"});
}

[[noreturn]] void refuse_without_weights(const Download& download) {
  std::vector<std::string> details;
  std::set<std::string> models;
  for (const ListedFile& file : download.listing.files) {
    if (file.name.ends_with(".gguf") && is_in_root(file.name)) {
      refuse_gguf(download.folder() / file.name);
    }
    if (file.name.ends_with("/config.json")) models.insert(Path(file.name).parent_path());
  }
  if (!models.empty() && !download.listing.has_file(kConfigName)) {
    details.push_back("These folders in it have a config.json: " +
                      abridged({models.begin(), models.end()}));
  }
  if (!download.companions.litter.empty()) {
    details.push_back("Only safetensors are read. Passed over: " +
                      abridged(download.companions.litter, 3));
  }
  if (!download.hub.partial_files.empty()) {
    details.push_back("A download was interrupted: " + abridged(download.hub.partial_files, 1));
  }
  fail(code::kSourceNoWeights,
       {.message = fmt::format("no tensors found under {}: it has no safetensors file with any",
                               download.folder().string()),
        .details = std::move(details),
        .fix = command::download({.origin = download.hub.origin,
                                  .folder = download.hub.in_cache ? Path() : download.folder()})});
}

void check_constants(FileSystem& fs, const Download& download, const TableSpec& table,
                     Report& report) {
  std::vector<std::string> values;
  std::set<std::string> files;
  for (const char* leaf : {".ngram_heads_vocab_sizes", ".ngram_heads_offsets"}) {
    const StoredTensor* tensor =
        find_source(*download.schema, download.catalog, table.source_module + leaf);
    // If so, that is reported with the other tensors.
    if (tensor == nullptr || !download.catalog.is_readable(*tensor) ||
        tensor->bytes != table.heads * sizeof(std::int64_t)) {
      return;
    }
    values.push_back(read_tensor(fs, download.catalog, *tensor));
    files.insert(download.catalog.file_of(*tensor).name);
  }
  check_hash_constants(report, table, bytes_of(values[0]), bytes_of(values[1]), download.folder(),
                       download.hub.refetch_command({files.begin(), files.end()}));
}

void check_tensors(const Download& download, Report& report) {
  const bool sound = attempt(report, [&] {
    report_tensor_faults(report, download.folder(), download.binding.problems, download.refetch());
  });
  if (sound && !download.binding.complete) {
    skip_check(report, "tensors", "some are in files that cannot be read");
  } else {
    record_check(report, "tensors", sound);
  }
}

void check_table(FileSystem& fs, const Download& download, const Census& census, Report& report) {
  bool whole = false;
  const bool sound = attempt(report, [&] {
    whole = diagnose_table(report, census, download.catalog, download.refetch());
    check_constants(fs, download, census.spec, report);
  });
  record_check(report, "ple", sound && whole);
}

}  // namespace

FixMaker Download::refetch() const {
  return [this](const std::vector<std::string>& names) { return hub.refetch_command(names); };
}

std::unique_ptr<Download> scan_source(FileSystem& fs, const Path& path) {
  require_folder(fs, path);
  if (fs.info(path / kIndexName, Links::kFollow).exists()) {
    fail(code::kSourceIsFtw,
         {.message = fmt::format("{} is already an FTW directory", path.string()),
          .fix = "give the safetensors download as the source"});
  }
  auto download = std::make_unique<Download>();
  download->listing = list_tree(fs, path);
  download->hub = read_hub_metadata(fs, download->listing);
  download->catalog = scan_download(fs, download->listing);
  download->companions = sort_companions(download->listing, download->catalog);
  const Catalog& catalog = download->catalog;
  if (catalog.tensors().empty() && !catalog.has_blind_spot()) refuse_without_weights(*download);
  mark_unfinished_files(*download);
  return download;
}

void interpret_source(FileSystem& fs, Download& download, const SchemaOptions& options) {
  if (const auto fault =
          input_fault([&] { download.config = read_config(fs, download.folder()); })) {
    if (!fault->is(code::kConfigMissing)) throw Failure(*fault);
    throw fault->with_fix(download.hub.refetch_command(fault->wording().files));
  }
  const Schema& schema = download.schema.emplace(make_schema(download.config, options));
  download.binding = bind_tensors(schema, download.catalog);
  if (schema.table)
    infer_homes_from_name_order(
        download.census.emplace(take_census(download.catalog, *schema.table)));
}

std::unique_ptr<Download> examine_download(FileSystem& fs, const Path& path,
                                           const SchemaOptions& options, Report& report) {
  std::unique_ptr<Download> download;
  if (!attempt(report, [&] { download = scan_source(fs, path); })) {
    record_check(report, "files", false);
    return nullptr;
  }
  run_check(report, "config", [&] { interpret_source(fs, *download, options); });
  run_check(report, "files", [&] { check_files(fs, *download, report); });
  if (download->schema) {
    check_tensors(*download, report);
  } else {
    skip_check(report, "tensors", "config.json does not tell which are needed");
  }
  if (download->census) check_table(fs, *download, *download->census, report);
  run_check(report, "tokenizer", [&] {
    if (const auto fault = input_fault([&] { require_tokenizer(fs, download->listing); }))
      add(report, *fault).fix =
          download->hub.refetch_command({"tokenizer.json", "tokenizer_config.json"});
  });
  return download;
}

bool leaves_weights_usable(const Finding& finding) {
  return finding.severity != Severity::kError || finding.check == "tokenizer";
}

}  // namespace checkpoint
