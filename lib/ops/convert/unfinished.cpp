#include "ops/convert/unfinished.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "inputs/source_check.h"
#include "pipeline/destination.h"

namespace checkpoint {
namespace {

// The same command would meet the same limit, so it is not the fix.
void explain_file_size_limit(const StoppedRun& run, const Fix& resume, Finding& failure) {
  constexpr std::uint64_t kFitsAnywhere = std::uint64_t{1} << 30;
  const Path output = run.options.output;
  failure.details.push_back(
      fmt::format("{} is unfinished. If the limit can be lifted (see ulimit -f), this goes on: {}",
                  output, resume.text()));
  ConvertOptions smaller = run.options;
  smaller.shard_bytes = round_down(std::min(kFitsAnywhere, run.largest_file), kFtwAlignment);
  const bool would_fit = std::ranges::all_of(run.plan.files, [&](const OutputFile& file) {
    const bool has_failed = output / file.layout.name == failure.files.front();
    return file.layout.role == FileRole::kShard
               ? !has_failed || file.layout.size() > smaller.shard_bytes
               : !has_failed && file.layout.size() <= run.largest_file;
  });
  set_fix(failure, would_fit && smaller.shard_bytes > 0
                       ? command::forced(command::convert(smaller))
                       : "lift the limit, or choose a file system that allows large files");
}

}  // namespace

void explain_unfinished_run(const StoppedRun& run, Report& report) {
  const command::Words words = command::convert(run.options);
  const Fix resume = run.needs_force ? command::forced(words) : command::run(words);
  const auto with_allowance = [&](const std::string& code) {
    ConvertOptions options = run.options;
    options.allow.push_back(code);
    return command::run(command::convert(options));
  };
  // A move knows each file by its hash, so it goes on with a sound copy. Any other run starts over.
  const Fix restart = run.options.move ? resume : command::forced(words);
  if (explain_refused_source({run.options.output, run.accepted, restart, with_allowance,
                              &run.download, !run.options.move},
                             report))
    return;

  Finding& failure = report.findings.back();
  if (failure.message.ends_with(std::generic_category().message(EFBIG)))
    return explain_file_size_limit(run, resume, failure);
  explain_how_to_resume(failure, run.options.output, resume, restart);
}

}  // namespace checkpoint
