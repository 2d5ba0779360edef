#include "ops/verify/demands.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/allowances.h"
#include "base/text.h"
#include "ops/verify/content_id.h"

namespace checkpoint {
namespace {

constexpr auto kCheckNames = std::to_array<std::string_view>(
    {"index", "files", "config", "tensors", "ple", "tables", "tokenizer", "checksums", "hashes",
     "source", "values", "id", "smoke", "chat", "against"});

void require_smoke(const VerifyOptions& options, VerifyResult& result) {
  // --expect, --logits and --device cuda need the inference, so they must not pass without it.
  const bool is_needed = !options.smoke.expect.empty() || !options.smoke.logits_path.empty() ||
                         options.smoke.device == Device::kCuda;
  if (options.depth != Depth::kSmokeRequired && (options.depth != Depth::kSmoke || !is_needed))
    return;
  Report& report = result.report;
  if (!report.ok() || has_passed(report, "smoke")) return;
  const auto smoke = std::ranges::find(report.checks, "smoke", &Check::name);
  const bool tried = smoke != report.checks.end();
  add(report, code::kSmokeUnavailable,
      {.message = fmt::format("the inference that was asked for cannot run: {}",
                              tried ? smoke->reason : result.path + " is not an FTW directory"),
       .fix = tried ? "use --no-smoke for this model"
                    : "convert it first, with ft-checkpoint --verify"});
}

void require_checks(const std::vector<std::string>& names, Report& report) {
  std::vector<std::string> reasons;
  for (const std::string& name : names) {
    const auto check = std::ranges::find(report.checks, name, &Check::name);
    if (check == report.checks.end()) {
      reasons.push_back(name + ": does not run for this kind of input, or with these flags");
    } else if (check->status == CheckStatus::kSkipped) {
      reasons.push_back(fmt::format("{}: {}", name, check->reason));
    }
  }
  if (reasons.empty() || !report.ok()) return;
  add(report, code::kRequireUnmet,
      {.message = "a required check did not run",
       .details = std::move(reasons),
       .fix = "correct what kept the check from running, or leave out the flag that asks for it"});
}

void require_strict(Report& report) {
  std::vector<std::string> reasons;
  for (const Check& check : report.checks) {
    // A comparison with the download proves all that checksums would.
    const bool is_covered = check.name == "checksums" && has_passed(report, "source");
    if (check.status == CheckStatus::kSkipped && !is_covered)
      reasons.push_back(fmt::format("skipped: {}", check.name));
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::kWarning && !finding.allowed)
      reasons.push_back(fmt::format("warning: {}", finding.code));
  }
  if (reasons.empty() || !report.ok()) return;
  add(report, code::kStrictUnmet,
      {.message = "--strict allows no warning and no skipped check",
       .details = std::move(reasons),
       .fix = "correct what is listed, accept a warning with --allow CODE, or leave out --strict"});
}

}  // namespace

bool wants_id(const VerifyOptions& options) {
  return options.id || !options.expect_id.empty() || !options.against.empty();
}

void check_demands(const VerifyOptions& options) {
  require_allowable(options.allow);
  const SmokeOptions& smoke = options.smoke;
  const bool asks_of_inference = options.chat || !smoke.expect.empty() ||
                                 !smoke.logits_path.empty() || !smoke.tokens.empty() ||
                                 smoke.prompt != SmokeOptions().prompt ||
                                 smoke.device == Device::kCuda;
  refuse_usage_if(asks_of_inference && options.depth < Depth::kSmoke,
                  "a prompt, an expected answer, logits, a GPU or a chat need the inference, "
                  "which this depth leaves out",
                  "verify at the default depth");
  refuse_usage_if(smoke.gpu_buffer_bytes == 0, "the GPU's buffer cannot be 0 bytes",
                  "give it at least 1 MiB");
  if (!options.expect_id.empty()) parse_content_id(options.expect_id);
  if (wants_id(options) && options.depth == Depth::kQuick) {
    fail(code::kUsageInvalid, {.message = "the content id needs every byte to be read",
                               .fix = "use --no-smoke in place of --quick"});
  }
  for (const std::string& name : options.require) {
    if (std::ranges::count(kCheckNames, name) > 0) continue;
    fail(code::kUsageInvalid,
         {.message = fmt::format("--require: {} is not the name of a check", name),
          .fix = "give one of: " + joined({kCheckNames.begin(), kCheckNames.end()})});
  }
}

void enforce_demands(const VerifyOptions& options, VerifyResult& result) {
  require_smoke(options, result);
  std::vector<std::string> required = options.require;
  if (wants_id(options)) required.emplace_back("id");
  require_checks(required, result.report);
  if (options.strict) require_strict(result.report);
}

}  // namespace checkpoint
