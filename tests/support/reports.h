// Looking into reports.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "checkpoint/report.h"

namespace checkpoint::test {

// As the tools print it.
std::string text_of(const Finding& finding);
std::string text_of(const Report& report);

// The codes of its errors, or of its findings of another severity, joined by spaces.
std::string codes_of(const Report& report, Severity severity = Severity::kError);
// Throws, with the whole report, if there is none.
Finding finding_of(const Report& report, std::string_view code);
// "passed", "failed", "skipped", or "absent".
std::string status_of(const Report& report, std::string_view check);
// What `work` throws, as a report.
Report report_of(const std::function<void()>& work);

bool contains(std::string_view text, std::string_view part);

}  // namespace checkpoint::test
