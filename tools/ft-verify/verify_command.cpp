#include "ft-verify/verify_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "base/json_writer.h"
#include "base/text.h"
#include "base/url.h"
#include "cli/render.h"
#include "cli/verification_view.h"
#include "ft-verify/junit.h"
#include "inputs/location.h"
#include "io/files.h"
#include "io/side_output.h"

namespace checkpoint::cli {
namespace {

SideOutput junit_output(const std::string& junit) { return {"--junit", junit, is_junit_report}; }

Report check_junit_path(const std::vector<std::string>& inputs, const std::string& junit) {
  Report report;
  if (junit.empty()) return report;
  for (const std::string& typed : inputs) {
    Path input;
    // Ignore an input path that does not exist. The verification reports it, and that also puts it
    // in the JUnit file.
    Report ignored;
    if (!typed.empty() && !is_hub_address(typed))
      attempt(ignored, [&] { input = classify(real_file_system(), typed).path; });
    attempt(report, [&] { require_outside(real_file_system(), junit, input); });
  }
  if (report.ok())
    attempt(report, [&] { require_replaceable(real_file_system(), junit_output(junit)); });
  return report;
}

PathRun verify_path(const std::string& path, VerifyOptions options, const Controls& controls) {
  PathRun run{.typed = without_secrets(path), .started_at = steady_seconds()};
  options.path = path;
  // After an interruption, each remaining path is still reported, so that none looks verified.
  if (attempt(run.result.report, [&] { check_stop(controls); }))
    run.result = verify(options, controls);
  run.ended_at = steady_seconds();
  return run;
}

void write_junit(const std::string& junit, std::span<const PathRun> runs, Report& report) {
  if (junit.empty()) return;
  attempt(report, [&] {
    FileSystem& fs = real_file_system();
    if (const Path folder = Path(junit).parent_path(); !folder.empty())
      make_directories(fs, fs.resolve(folder));
    require_replaceable(fs, junit_output(junit));
    // In place, since FILE may be /dev/stdout, or the one file that a container has mounted.
    if (!(std::ofstream(junit) << junit_xml(runs) << std::flush))
      throw IoError(errno, "write", junit);
  });
}

void replace_earlier_junit(const std::string& junit, Report& report) {
  if (junit.empty() || !is_junit_report(real_file_system(), junit)) return;
  const PathRun run{.typed = "command", .result = {.report = report}};
  write_junit(junit, {&run, 1}, report);
}

JsonOut run_fields(const PathRun& run) {
  JsonOut fields = verification_fields(run.result);
  fields["argument"] = run.typed;
  fields["seconds"] = run.seconds();
  return fields;
}

int verify_one(Console& console, const std::string& path, const VerifyOptions& options,
               const std::string& junit) {
  PathRun run = verify_path(path, options, console.controls());
  write_junit(junit, {&run, 1}, run.result.report);
  print_verification(console, run.result);
  if (options.id && console.is_quiet() && has_id_to_pin(run.result))
    console.print_row(run.result.content_id);
  return console.finish(run.result.report, run_fields(run));
}

// Under --quiet, only a path with a warning or an error is spoken of.
bool is_shown(const Console& console, const PathRun& run) {
  return !console.is_quiet() ||
         std::ranges::any_of(run.result.report.findings,
                             [](const Finding& each) { return each.severity != Severity::kNote; });
}

void print_one_of_several(Console& console, const PathRun& run, bool wants_id) {
  const VerifyResult& result = run.result;
  // Not every finding names its path, so say it wherever `print_verification` does not.
  if (is_shown(console, run) && (console.is_quiet() || result.kind.empty()))
    console.print_among_findings(run.name() + ":");
  console.forget_shown_findings();
  print_verification(console, result);
  if (wants_id && console.is_quiet() && has_id_to_pin(result))
    console.print_row(fmt::format("{}  {}", result.content_id, run.name()));
  if (is_shown(console, run)) console.print_among_findings();
}

void print_summary(Console& console, std::span<const PathRun> runs) {
  if (std::ranges::none_of(runs, [&](const PathRun& run) { return is_shown(console, run); }))
    return;
  std::size_t passed = 0;
  std::size_t failed = 0;
  for (const PathRun& run : runs) {
    const std::string verdict = verdict_line(run.result);
    if (is_shown(console, run)) {
      console.print_among_findings(
          fmt::format("{:<22} {}", verdict.substr(0, verdict.find(':')), run.name()));
    }
    if (run.result.report.ok()) ++passed;
    if (run.result.report.status() == Status::kDamaged) ++failed;
  }
  console.print_among_findings(fmt::format("{}: {} passed, {} failed, {} not verified",
                                           counted(runs.size(), "path"), passed, failed,
                                           runs.size() - passed - failed));
}

int verify_several(Console& console, const std::vector<std::string>& paths,
                   const VerifyOptions& options, const std::string& junit) {
  const Controls controls = console.controls();
  std::vector<PathRun> runs;
  JsonOut results = JsonOut::array();
  Report all;  // every path's findings, whose status is the worst of any
  for (const std::string& path : paths) {
    const PathRun& run = runs.emplace_back(verify_path(path, options, controls));
    print_one_of_several(console, run, options.id);
    results.push_back(to_json(run.result.report));
    results.back().update(run_fields(run));
    std::ranges::copy(run.result.report.findings, std::back_inserter(all.findings));
  }
  print_summary(console, runs);
  Report own;  // what belongs to no path
  write_junit(junit, runs, own);
  std::ranges::copy(own.findings, std::back_inserter(all.findings));
  return console.finish(own, {{"results", results}}, all.status());
}

}  // namespace

int run_verify(Console& console, const std::vector<std::string>& paths,
               const VerifyOptions& options, const std::string& junit) {
  std::vector<std::string> inputs = paths;
  inputs.insert(inputs.end(), {options.source, options.against});
  if (const Report refusal = check_junit_path(inputs, junit); !refusal.ok())
    return console.finish(refusal);
  // A run that is killed must not leave an earlier run's verdict either. If this write fails, so
  // does the final one, which reports it.
  Report unfinished;
  add(unfinished, code::kInterrupted,
      {.message = "the run was killed, or has not ended yet", .fix = "run the same command again"});
  replace_earlier_junit(junit, unfinished);
  return paths.size() == 1 ? verify_one(console, paths.front(), options, junit)
                           : verify_several(console, paths, options, junit);
}

void record_refusal(const std::vector<std::string>& inputs, const std::string& junit,
                    Report& refusal) {
  if (check_junit_path(inputs, junit).ok()) replace_earlier_junit(junit, refusal);
}

}  // namespace checkpoint::cli
