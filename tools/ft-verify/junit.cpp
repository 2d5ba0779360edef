#include "ft-verify/junit.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "cli/render.h"

namespace checkpoint::cli {
namespace {

// Escapes XML markup. `text` must hold no control characters other than newlines.
std::string escaped(std::string_view text) {
  std::string xml;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"").find(c) != std::string_view::npos;
    xml += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return xml;
}

std::string test_case(const Check& check, const Report& report) {
  std::string text;
  std::string headline = "see the other checks";
  for (const Finding& finding : report.findings) {
    if (finding.check != check.name) continue;
    if (finding.severity == Severity::kError && text.empty())
      headline = finding.code + ": " + finding.message;
    text += render(finding, {});
  }
  std::string body;
  if (check.status == CheckStatus::kFailed) {
    body = fmt::format("<failure message=\"{}\">{}</failure>", escaped(printable(headline)),
                       escaped(text));
  } else {
    if (check.status == CheckStatus::kSkipped)
      body = fmt::format("<skipped message=\"{}\"/>", escaped(printable(check.reason)));
    if (!text.empty()) body += fmt::format("<system-out>{}</system-out>", escaped(text));
  }
  return fmt::format("    <testcase classname=\"ft-verify\" name=\"{}\">{}</testcase>\n",
                     check.name, body);
}

}  // namespace

std::string junit_xml(const VerifyResult& result, double seconds) {
  // Errors outside any check, such as a wrong path or --strict, must fail the suite too.
  Report report = result.report;
  Check run{"run", CheckStatus::kPassed};
  for (Finding& finding : report.findings) {
    if (!finding.check.empty()) continue;
    finding.check = run.name;
    if (finding.severity == Severity::kError) run.status = CheckStatus::kFailed;
  }
  report.checks.push_back(run);
  std::string cases;
  for (const Check& check : report.checks) cases += test_case(check, report);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"ft-verify {}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" "
      "time=\"{:.3f}\">\n"
      "{}  </testsuite>\n</testsuites>\n",
      escaped(printable(result.path)), report.checks.size(),
      std::ranges::count(report.checks, CheckStatus::kFailed, &Check::status),
      std::ranges::count(report.checks, CheckStatus::kSkipped, &Check::status), seconds, cases);
}

}  // namespace checkpoint::cli
