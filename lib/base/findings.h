// Making findings: added to a report when work can go on, thrown when it cannot.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/codes.h"
#include "checkpoint/report.h"

namespace checkpoint {

struct Wording {
  std::string message;
  std::vector<std::string> details;
  std::vector<std::string> files;
  std::string fix;
};

Finding make_finding(const Code& code, Wording wording);
Finding with_severity(Finding finding, Severity severity);
void add(Report& report, const Code& code, Wording wording);

// Caught at the public API, so callers only ever see reports.
class Failure : public std::exception {
 public:
  explicit Failure(Finding finding) : finding_(std::move(finding)) {}
  [[nodiscard]] const char* what() const noexcept override { return finding_.message.c_str(); }
  [[nodiscard]] const Finding& finding() const { return finding_; }
  [[nodiscard]] bool is(const Code& code) const { return finding_.code == code.name; }

 private:
  Finding finding_;
};

[[noreturn]] void fail(const Code& code, Wording wording);

// Runs `work`, turning whatever it throws into a finding. True if it added no error.
bool attempt(Report& report, const std::function<void()>& work);

// Runs `work` and returns what it found wrong with its input. I/O errors and interruptions are no
// such verdict, and pass through.
std::optional<Finding> objection_of(const std::function<void()>& work);

// As `attempt`, and records the outcome as a check.
bool run_check(Report& report, std::string name, const std::function<void()>& work);
// Adds the check, and makes it the origin of the findings that have none yet.
void record_check(Report& report, std::string name, bool passed, std::string reason = {});
void skip_check(Report& report, std::string name, std::string reason);

}  // namespace checkpoint
