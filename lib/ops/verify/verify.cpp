#include "ops/verify/verify.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "inference/smoke.h"
#include "inputs/download/hub_hashes.h"
#include "inputs/hub/cache.h"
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
  Verifier(const Subject& subject, const VerifyOptions& options, const Controls& controls,
           VerifyResult& result)
      : subject_(subject),
        fs_(*subject.fs),
        options_(options),
        controls_(controls),
        result_(result),
        report_(result.report) {}

  void run() {
    if (!options_.source.empty()) {
      if (subject_.kind != SubjectKind::kFtw || subject_.bundle) {
        fail(code::kUsageInvalid,
             {.message = "--source compares an FTW directory with its download, and this is none",
              .fix = "leave out --source"});
      }
      source_ = locate(fs_, options_.source);
    }
    for (const Path& input : {subject_.path, source_})
      require_outside(fs_, options_.smoke.logits_path, input);
    switch (subject_.kind) {
      case SubjectKind::kFtw:
        return verify_directory();
      case SubjectKind::kDownload:
        return verify_download();
      case SubjectKind::kSafetensors:
        return verify_file();
      case SubjectKind::kGguf:
        check_table_gguf(fs_, subject_.path, report_);
        if (wants(Depth::kContent))
          skip_check(report_, "checksums", "not checked: a GGUF has none");
    }
  }

 private:
  [[nodiscard]] bool wants(Depth depth) const { return options_.depth >= depth; }

  // Whether the check is asked for and can be made. If only the former, it is recorded as skipped.
  bool may_read(const std::string& check, Depth depth) {
    check_stop_once();
    if (!wants(depth)) return false;
    if (subject_.bundle) skip_check(report_, check, "not checked: a bundle holds no weights");
    return !subject_.bundle;
  }

  void check_stop_once() const {
    if (report_.status() != Status::kInterrupted) check_stop(controls_);
  }

  void verify_directory() {
    const std::unique_ptr<Directory> directory = open_directory(fs_, subject_.path, source_);
    check_structure(fs_, *directory, subject_.bundle ? Depth::kQuick : options_.depth, report_);
    const bool sound = report_.ok();
    if (may_read("checksums", Depth::kContent)) check_content(fs_, *directory, controls_, report_);
    if (report_.status() == Status::kInterrupted) return;
    if (!source_.empty() && sound)
      check_against_source(fs_, *directory, source_, controls_, report_);
    if (!source_.empty() && !sound) skip_check(report_, "source", std::string(kMendFirst));
    if (!may_read("smoke", Depth::kSmoke)) return;
    if (!report_.ok()) return skip_check(report_, "smoke", why_no_smoke());
    if (!directory->schema)
      return skip_check(report_, "smoke", "not checked: the model's family is unknown");
    result_.smoke = run_smoke(fs_, subject_.path, options_.smoke, directory->remedies.compare(),
                              controls_, report_);
  }

  [[nodiscard]] std::string why_no_smoke() const {
    const auto failed = std::ranges::find(report_.checks, CheckStatus::kFailed, &Check::status);
    const bool table = failed != report_.checks.end() && failed->name == "ple";
    return std::string(table ? "the PLE table is not whole" : kMendFirst);
  }

  void verify_download() {
    const std::unique_ptr<Download> download = examine_download(fs_, subject_.path, {}, report_);
    if (download && may_read("hashes", Depth::kContent))
      check_hub_hashes(fs_, *download, controls_, report_);
  }

  void verify_file() {
    run_check(report_, "files", [&] {
      Catalog catalog(subject_.path.parent_path());
      catalog.read(fs_, catalog.add_file(subject_.path.filename()));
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

  const Subject& subject_;
  FileSystem& fs_;
  const VerifyOptions& options_;
  const Controls& controls_;
  VerifyResult& result_;
  Report& report_;
  Path source_;
};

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

void hold_to_strict(Report& report) {
  std::vector<std::string> lapses;
  for (const Check& check : report.checks) {
    if (check.status == CheckStatus::kSkipped)
      lapses.push_back(fmt::format("skipped: {}", check.name));
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::kWarning)
      lapses.push_back(fmt::format("warning: {}", finding.code));
  }
  if (lapses.empty() || !report.ok()) return;
  add(report, code::kStrictUnmet,
      {.message = "--strict allows no warning and no skipped check",
       .details = std::move(lapses),
       .fix = "see to each of these, or leave out --strict"});
}

}  // namespace

VerifyResult verify(FileSystem& fs, const VerifyOptions& options, const Controls& controls) {
  VerifyResult result;
  attempt(result.report, [&] {
    const Subject subject = find_subject(fs, options.path);
    result.path = subject.path;
    result.kind = name_of(subject.kind);
    Verifier(subject, options, controls, result).run();
  });
  // Its fix renames the folder, which those of the others name.
  std::stable_partition(
      result.report.findings.begin(), result.report.findings.end(),
      [](const Finding& finding) { return finding.code != code::kPlePatternPath.name; });
  // An expectation that was never put to the test must not pass.
  const bool asks_of_smoke = !options.smoke.expect.empty() || !options.smoke.logits_path.empty() ||
                             options.smoke.device == Device::kCuda;
  if (options.depth == Depth::kSmokeRequired || (options.depth == Depth::kSmoke && asks_of_smoke)) {
    require_smoke(result, result.report);
  }
  if (options.strict) hold_to_strict(result.report);
  return result;
}

VerifyResult verify(const VerifyOptions& options, const Controls& controls) {
  return verify(real_file_system(), options, controls);
}

Report verify_quickly(const Subject& subject) {
  VerifyResult result;
  attempt(result.report, [&] { Verifier(subject, {.depth = Depth::kQuick}, {}, result).run(); });
  return result.report;
}

}  // namespace checkpoint
