// Helpers for making assertions about reports.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "checkpoint/report.h"

namespace checkpoint::test {

// The finding or report as the tools print it.
std::string text_of(const Finding& finding);
std::string text_of(const Report& report);

// The codes of the report's findings of this severity, joined by spaces.
std::string codes_of(const Report& report, Severity severity = Severity::kError);
// The first finding with this code. If there is none, throws with the whole report as the message.
Finding finding_of(const Report& report, std::string_view code);
// "passed", "failed", "skipped", or "absent".
std::string status_of(const Report& report, std::string_view check);
// Why that check was skipped, or what it covered. Throws if it is absent.
std::string reason_of(const Report& report, std::string_view check);
// What `work` throws, as a report.
Report report_of(const std::function<void()>& work);

bool contains(std::string_view text, std::string_view part);

}  // namespace checkpoint::test
