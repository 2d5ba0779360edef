// How errors travel inside the library. There are two ways:
//
// - `add` puts a finding in the report. Use it where the work can go on and find more.
// - `fail` throws a Failure. Use it where the work cannot go on.
//
// A Failure is caught by `attempt`, which turns it into a finding, or by `input_fault`, which
// returns it to a caller that can do without that input. Every public function runs under
// `attempt`.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/codes.h"
#include "base/context.h"
#include "base/fix.h"

namespace checkpoint {

// The parts of a finding that its code does not decide.
struct Wording {
  std::string message;
  std::vector<std::string> details;
  std::vector<std::string> files;
  Fix fix;
  std::vector<Place> places;
};

// Returns the new finding, for a caller that lowers its severity.
Finding& add(Report& report, const Code& code, Wording wording);

// For a caller that knows a better fix than the one who added the finding.
void set_fix(Finding& finding, const Fix& fix);

class Failure : public std::exception {
 public:
  Failure(const Code& code, Wording wording) : code_(code), wording_(std::move(wording)) {}

  [[nodiscard]] const char* what() const noexcept override { return wording_.message.c_str(); }
  [[nodiscard]] const Code& code() const { return code_; }
  [[nodiscard]] const Wording& wording() const { return wording_; }
  [[nodiscard]] bool is(const Code& code) const { return code_ == code; }
  // Returns a copy with another fix, for a caller that knows a better one than the thrower did.
  [[nodiscard]] Failure with_fix(Fix fix) const;

 private:
  Code code_;
  Wording wording_;
};

Finding& add(Report& report, const Failure& failure);
[[noreturn]] void fail(const Code& code, Wording wording);
// Throws usage.invalid if `is_wrong`: for options that the command line would have refused.
void refuse_usage_if(bool is_wrong, std::string_view message, std::string_view fix);

// Throws run.interrupted if a stop was asked for.
void check_stop(const Context& context);

// Runs `work`, turning whatever it throws into a finding. True if it added no error.
bool attempt(Report& report, const std::function<void()>& work);

// Runs `work` and returns the failure that its input caused, if any. A failure of
// Cause::kEnvironment is rethrown: an I/O error must not be mistaken for a damaged file.
std::optional<Failure> input_fault(const std::function<void()>& work);

inline constexpr std::string_view kInterruptedReason = "not checked: the run was interrupted";

// The time now, as Check::ended_at counts it.
double steady_seconds();

// Runs `work` as `attempt` does, and records the outcome as a check called `name`.
bool run_check(Report& report, std::string name, const std::function<void()>& work);
// Adds the check to the report. Findings that belong to no check yet are assigned to it. If one of
// them is an interruption, the check is skipped and not failed.
void record_check(Report& report, std::string name, bool passed, std::string reason = {});
void skip_check(Report& report, std::string name, std::string reason);

bool has_passed(const Report& report, std::string_view check);
bool has_finding(const Report& report, const Code& code);

}  // namespace checkpoint
