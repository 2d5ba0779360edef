#include "ops/repair/repair_inputs.h"

#include <fmt/core.h>

#include "inputs/download/download_checks.h"
#include "pipeline/destination.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

void require_ftw(const Location& directory, const Location& source) {
  if (directory.kind == InputKind::kFtw) return;
  fail(
      code::kUsageInvalid,
      {.message = fmt::format("{} is no FTW directory", directory.path.string()),
       .fix = source.kind == InputKind::kFtw
                  ? fmt::format("swap the two paths: {} is the FTW directory", source.path.string())
                  : "to make one, run: " + command::convert_to_new_folder(source.path)});
}

std::unique_ptr<Download> open_whole_source(const Directory& directory, const Location& source,
                                            Report& report) {
  if (directory.index && directory.index->banks.is_tiled()) {
    fail(code::kUnsupportedBackend,
         {.message = fmt::format(
              "{} has {} banks, which are unsupported: only GPU libraries can tile them",
              directory.folder().string(), directory.index->banks.common),
          .fix = "convert it again, with ft-checkpoint --force or with FreeToken's own `ft "
                 "checkpoint`"});
  }
  std::unique_ptr<Download> download =
      open_and_check_download(source, directory.schema_options(), report);
  std::erase_if(report.findings, leaves_weights_usable);
  if (report.ok()) report.checks.clear();
  return download;
}

// Opens the download for a table-only repair. It may lack any weights and any table shards, but the
// shards that it has must have the right type and shape, and no duplicates.
std::unique_ptr<Download> open_table_source(const Directory& directory, const Location& source,
                                            Report& report) {
  if (!directory.index) {
    fail(code::kFtwNoIndex,
         {.message = fmt::format("{} has no readable {}, so it lacks more than its table",
                                 directory.folder().string(), kIndexName),
          .fix = directory.remedies.repair()});
  }
  std::unique_ptr<Download> download = open_download(source);
  if (download->scan_fault) throw Failure(*download->scan_fault);
  if (download->config_fault) throw Failure(*download->config_fault);
  if (download->tables.empty()) {
    fail(code::kUsageInvalid,
         {.message = fmt::format("the model in {} has no PLE table", source.path.string()),
          .fix = directory.remedies.repair()});
  }
  if (const Census* ple = download->ple())
    diagnose_table(report, *ple, download->catalog, download->refetch());
  std::erase_if(report.findings, [](const Finding& finding) {
    return finding.code != code::kPleMismatch.name && finding.code != code::kPleDuplicate.name;
  });
  return download;
}

}  // namespace

RepairInputs open_repair_inputs(FileSystem& fs, const RepairOptions& options, Report& report) {
  const Location location = classify(fs, options.directory);
  const Location source = classify(fs, options.source);
  require_ftw(location, source);
  RepairInputs inputs;
  if (!options.dry_run) inputs.lock = lock_output(fs, location.path);
  inputs.directory = open_directory(location, source.path);
  const Directory& directory = *inputs.directory;
  // A damaged index or checksum file is rebuilt. One of a newer format version must not be
  // overwritten, so refuse.
  for (const std::optional<Failure>& fault : {directory.index_fault, directory.checksums().fault}) {
    if (fault && fault->code().cause == Cause::kUnsupported) throw Failure(*fault);
  }
  inputs.download = options.table_only ? open_table_source(directory, source, report)
                                       : open_whole_source(directory, source, report);
  if (inputs.download) require_apart(fs, inputs.download->listing, location.path);
  return inputs;
}

}  // namespace checkpoint
