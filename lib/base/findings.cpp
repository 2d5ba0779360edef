#include "base/findings.h"

#include <algorithm>
#include <new>
#include <span>

namespace checkpoint {

Status Report::status() const {
  for (const Status candidate :
       {Status::kInterrupted, Status::kUsage, Status::kDamaged, Status::kUnable}) {
    const auto causes_it = [&](const Finding& finding) {
      return finding.severity == Severity::kError && finding.status == candidate;
    };
    if (std::ranges::any_of(findings, causes_it)) return candidate;
  }
  return Status::kGood;
}

Finding make_finding(const Code& code, Wording wording) {
  return {.code = std::string(code.name),
          .severity = code.severity,
          .status = code.status,
          .message = std::move(wording.message),
          .details = std::move(wording.details),
          .files = std::move(wording.files),
          .fix = std::move(wording.fix)};
}

Finding with_severity(Finding finding, Severity severity) {
  finding.severity = severity;
  return finding;
}

void add(Report& report, const Code& code, Wording wording) {
  report.findings.push_back(make_finding(code, std::move(wording)));
}

void fail(const Code& code, Wording wording) {
  throw Failure(make_finding(code, std::move(wording)));
}

bool attempt(Report& report, const std::function<void()>& work) {
  const std::size_t known = report.findings.size();
  try {
    work();
  } catch (const Failure& failure) {
    report.findings.push_back(failure.finding());
  } catch (const std::bad_alloc&) {
    add(report, code::kInternal, {.message = "out of memory", .fix = "free some and try again"});
  } catch (const std::exception& error) {
    add(report, code::kInternal, {.message = error.what(), .fix = "please report this as a bug"});
  }
  return std::ranges::none_of(
      std::span(report.findings).subspan(known),
      [](const Finding& finding) { return finding.severity == Severity::kError; });
}

bool run_check(Report& report, std::string name, const std::function<void()>& work) {
  const bool passed = attempt(report, work);
  report.checks.push_back({std::move(name), passed ? CheckStatus::kPassed : CheckStatus::kFailed});
  return passed;
}

void skip_check(Report& report, std::string name, std::string reason) {
  report.checks.push_back({std::move(name), CheckStatus::kSkipped, std::move(reason)});
}

}  // namespace checkpoint
