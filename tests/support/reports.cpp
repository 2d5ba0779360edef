#include "support/reports.h"

#include <stdexcept>

#include "base/findings.h"
#include "base/text.h"
#include "cli/render.h"

namespace checkpoint::test {

std::string text_of(const Finding& finding) { return cli::render(finding, {}); }

std::string text_of(const Report& report) {
  std::string text;
  for (const Check& check : report.checks) text += cli::render(check, {});
  for (const Finding& finding : report.findings) text += text_of(finding);
  return text;
}

std::string codes_of(const Report& report, Severity severity) {
  std::vector<std::string> codes;
  for (const Finding& finding : report.findings) {
    if (finding.severity == severity) codes.push_back(finding.code);
  }
  return joined(codes, " ");
}

Finding finding_of(const Report& report, std::string_view code) {
  for (const Finding& finding : report.findings) {
    if (finding.code == code) return finding;
  }
  throw std::runtime_error("no " + std::string(code) + " in:\n" + text_of(report));
}

std::string status_of(const Report& report, std::string_view check) {
  for (const Check& made : report.checks) {
    if (made.name == check) return std::string(cli::name_of(made.status));
  }
  return "absent";
}

std::string reason_of(const Report& report, std::string_view check) {
  for (const Check& made : report.checks) {
    if (made.name == check) return made.reason;
  }
  throw std::runtime_error("no " + std::string(check) + " in:\n" + text_of(report));
}

Report report_of(const std::function<void()>& work) {
  Report report;
  attempt(report, work);
  return report;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace checkpoint::test
