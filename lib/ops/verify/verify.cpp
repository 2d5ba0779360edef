#include "ops/verify/verify.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "inference/smoke.h"
#include "inputs/download/download_checks.h"
#include "inputs/download/hub_hashes.h"
#include "inputs/table/gguf_table.h"
#include "ops/verify/against_source.h"
#include "ops/verify/checksum_check.h"
#include "ops/verify/structure.h"
#include "pipeline/workers.h"

namespace checkpoint {
namespace {

constexpr std::string_view kMendFirst = "not checked: mend the errors first";

class Verifier {
 public:
  // `fs` is the file system for the inference and its --logits file, and may be null for a quick
  // check. `source` is the download to compare with, if any.
  Verifier(FileSystem* fs, const OpenedInput& input, const std::optional<Location>& source,
           const VerifyOptions& options, const Controls& controls, VerifyResult& result)
      : fs_(fs),
        input_(input),
        source_(source),
        options_(options),
        controls_(controls),
        result_(result),
        report_(result.report) {}

  void run() {
    if (input_.directory) verify_directory(*input_.directory);
    if (input_.download) verify_download(*input_.download);
    if (input_.safetensors) verify_file(*input_.safetensors);
    if (input_.gguf) {
      check_table_gguf(*input_.gguf, input_.location, report_);
      if (wants(Depth::kContent)) skip_check(report_, "checksums", "not checked: a GGUF has none");
    }
  }

 private:
  [[nodiscard]] bool wants(Depth depth) const { return options_.depth >= depth; }

  // Whether to run a check that reads weights and is part of `depth`. A bundle has no weights, so
  // for a bundle a requested check is recorded as skipped.
  bool should_read_weights(const std::string& check, Depth depth) {
    check_stop_once();
    if (!wants(depth)) return false;
    if (input_.bundle) skip_check(report_, check, "not checked: a bundle holds no weights");
    return !input_.bundle;
  }

  void check_stop_once() const {
    if (report_.status() != Status::kInterrupted) check_stop(controls_);
  }

  void verify_directory(const Directory& directory) {
    check_structure(directory, input_.bundle ? Depth::kQuick : options_.depth, report_);
    const bool sound = report_.ok();
    if (should_read_weights("checksums", Depth::kContent))
      check_checksums(directory, controls_, report_);
    if (report_.status() == Status::kInterrupted) return;
    if (source_ && sound) check_against_source(directory, *source_, controls_, report_);
    if (source_ && !sound) skip_check(report_, "source", std::string(kMendFirst));
    if (!should_read_weights("smoke", Depth::kSmoke)) return;
    if (!report_.ok()) return skip_check(report_, "smoke", why_no_smoke());
    if (!directory.schema)
      return skip_check(report_, "smoke", "not checked: the model's family is unknown");
    result_.smoke = run_smoke(*fs_, directory, options_.smoke, controls_, report_);
  }

  [[nodiscard]] std::string why_no_smoke() const {
    const auto failed = std::ranges::find(report_.checks, CheckStatus::kFailed, &Check::status);
    const bool table = failed != report_.checks.end() && failed->name == "ple";
    return std::string(table ? "the PLE table is not whole" : kMendFirst);
  }

  void verify_download(const Download& download) {
    check_download(download, report_);
    if (!download.scan_fault && should_read_weights("hashes", Depth::kContent))
      check_hub_hashes(download, controls_, report_);
  }

  void verify_file(const Catalog& catalog) {
    run_check(report_, "files", [&] {
      const CatalogFile& file = catalog.files().front();
      if (!file.fault) return;
      report_file_faults(report_, catalog.folder(), {{file.name, *file.fault}},
                         [&](const std::vector<std::string>& names) {
                           return command::download(
                               {.files = names, .folder = catalog.folder(), .overwrite = true});
                         });
    });
    skip_check(report_, "tensors",
               "not checked: give the folder, which has the config and the hashes");
  }

  FileSystem* fs_;
  const OpenedInput& input_;
  const std::optional<Location>& source_;
  const VerifyOptions& options_;
  const Controls& controls_;
  VerifyResult& result_;
  Report& report_;
};

void open_and_verify(FileSystem& fs, const VerifyOptions& options, const Controls& controls,
                     VerifyResult& result) {
  const auto note_subject = [&](const Location& location) {
    result.kind = name_of(location.kind);
    if (!result.kind.empty()) result.path = location.path;
  };
  const Location location = classify(fs, options.path);
  note_subject(location);
  std::optional<Location> source;
  if (!options.source.empty()) {
    if (location.kind != InputKind::kFtw) {
      fail(code::kUsageInvalid, {.message = "--source compares an FTW directory with its download, "
                                            "but the path to verify is not an FTW directory",
                                 .fix = "leave out --source"});
    }
    source = classify(fs, options.source);
    require_outside(fs, options.smoke.logits_path, source->path);
  }
  require_outside(fs, options.smoke.logits_path, location.path);
  const OpenedInput input = open_input(location, source ? source->path : Path());
  note_subject(input.location);  // a bundle's subject is known only after opening it
  Verifier(&fs, input, source, options, controls, result).run();
}

void require_smoke(const VerifyResult& result, Report& report) {
  const auto smoke = std::ranges::find(report.checks, "smoke", &Check::name);
  const bool tried = smoke != report.checks.end();
  if (!report.ok() || (tried && smoke->status == CheckStatus::kPassed)) return;
  add(report, code::kSmokeUnavailable,
      {.message = fmt::format("the inference that was asked for cannot run: {}",
                              tried ? smoke->reason : result.path + " is no FTW directory"),
       .fix = tried ? "use --no-smoke for this model"
                    : "convert it first, with ft-checkpoint --verify"});
}

void apply_strict(Report& report) {
  std::vector<std::string> reasons;
  for (const Check& check : report.checks) {
    if (check.status == CheckStatus::kSkipped)
      reasons.push_back(fmt::format("skipped: {}", check.name));
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::kWarning)
      reasons.push_back(fmt::format("warning: {}", finding.code));
  }
  if (reasons.empty() || !report.ok()) return;
  add(report, code::kStrictUnmet,
      {.message = "--strict allows no warning and no skipped check",
       .details = std::move(reasons),
       .fix = "see to each of these, or leave out --strict"});
}

}  // namespace

VerifyResult verify(FileSystem& fs, const VerifyOptions& options, const Controls& controls) {
  VerifyResult result;
  attempt(result.report, [&] { open_and_verify(fs, options, controls, result); });
  // The fix for ple.pattern_path renames the folder. It goes last, so that the other fixes, which
  // use the old name, still work when all are pasted in order.
  std::stable_partition(
      result.report.findings.begin(), result.report.findings.end(),
      [](const Finding& finding) { return finding.code != code::kPlePatternPath.name; });
  // --expect, --logits and --device cuda need the inference. If it was skipped, the run must not
  // pass.
  const bool needs_smoke = !options.smoke.expect.empty() || !options.smoke.logits_path.empty() ||
                           options.smoke.device == Device::kCuda;
  if (options.depth == Depth::kSmokeRequired || (options.depth == Depth::kSmoke && needs_smoke)) {
    require_smoke(result, result.report);
  }
  if (options.strict) apply_strict(result.report);
  return result;
}

VerifyResult verify(const VerifyOptions& options, const Controls& controls) {
  return verify(real_file_system(), options, controls);
}

Report verify_quickly(const OpenedInput& input) {
  VerifyResult result;
  attempt(result.report, [&] {
    Verifier(nullptr, input, std::nullopt, {.depth = Depth::kQuick}, {}, result).run();
  });
  return result.report;
}

}  // namespace checkpoint
