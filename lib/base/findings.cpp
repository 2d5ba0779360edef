#include "base/findings.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <span>

namespace checkpoint {

Status Report::status() const {
  for (const Status candidate :
       {Status::kInterrupted, Status::kUsage, Status::kDamaged, Status::kUnable}) {
    const auto is_error_with_status = [&](const Finding& finding) {
      return finding.severity == Severity::kError && finding.status == candidate;
    };
    if (std::ranges::any_of(findings, is_error_with_status)) return candidate;
  }
  return Status::kGood;
}

Finding& add(Report& report, const Code& code, Wording wording) {
  return report.findings.emplace_back(Finding{.code = std::string(code.name),
                                              .severity = code.severity,
                                              .status = code.status,
                                              .message = std::move(wording.message),
                                              .details = std::move(wording.details),
                                              .files = std::move(wording.files),
                                              .fix = wording.fix.text(),
                                              .places = std::move(wording.places),
                                              .fix_commands = wording.fix.unattended_commands()});
}

void set_fix(Finding& finding, const Fix& fix) {
  finding.fix = fix.text();
  finding.fix_commands = fix.unattended_commands();
}

Finding& add(Report& report, const Failure& failure) {
  return add(report, failure.code(), failure.wording());
}

Failure Failure::with_fix(Fix fix) const {
  Failure changed = *this;
  changed.wording_.fix = std::move(fix);
  return changed;
}

void fail(const Code& code, Wording wording) { throw Failure(code, std::move(wording)); }

void refuse_usage_if(bool is_wrong, std::string_view message, std::string_view fix) {
  if (is_wrong)
    fail(code::kUsageInvalid, {.message = std::string(message), .fix = std::string(fix)});
}

void check_stop(const Context& context) {
  if (context.stop == nullptr || !*context.stop) return;
  fail(code::kInterrupted, {.message = "interrupted", .fix = "run the same command again"});
}

bool attempt(Report& report, const std::function<void()>& work) {
  const std::size_t known = report.findings.size();
  try {
    work();
  } catch (const Failure& failure) {
    add(report, failure);
  } catch (const std::bad_alloc&) {
    add(report, code::kInternal,
        {.message = "out of memory",
         .fix = "free some, or raise the limit (ulimit -v), and try again"});
  } catch (const std::exception& error) {
    add(report, code::kInternal, {.message = error.what(), .fix = "please report this as a bug"});
  }
  return std::ranges::none_of(
      std::span(report.findings).subspan(known),
      [](const Finding& finding) { return finding.severity == Severity::kError; });
}

std::optional<Failure> input_fault(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Failure& failure) {
    if (failure.code().cause == Cause::kEnvironment) throw;
    return failure;
  }
}

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool run_check(Report& report, std::string name, const std::function<void()>& work) {
  const bool passed = attempt(report, work);
  record_check(report, std::move(name), passed);
  return passed;
}

void record_check(Report& report, std::string name, bool passed, std::string reason) {
  Check check{std::move(name), passed ? CheckStatus::kPassed : CheckStatus::kFailed,
              std::move(reason)};
  for (Finding& finding : report.findings) {
    if (!finding.check.empty()) continue;
    finding.check = check.name;
    if (finding.status == Status::kInterrupted)
      check = {check.name, CheckStatus::kSkipped, std::string(kInterruptedReason)};
  }
  check.ended_at = steady_seconds();
  report.checks.push_back(std::move(check));
}

bool has_passed(const Report& report, std::string_view check) {
  const auto found = std::ranges::find(report.checks, check, &Check::name);
  return found != report.checks.end() && found->status == CheckStatus::kPassed;
}

bool has_finding(const Report& report, const Code& code) {
  return std::ranges::count(report.findings, code.name, &Finding::code) > 0;
}

void skip_check(Report& report, std::string name, std::string reason) {
  record_check(report, std::move(name), /*passed=*/false, std::move(reason));
  report.checks.back().status = CheckStatus::kSkipped;
}

}  // namespace checkpoint
