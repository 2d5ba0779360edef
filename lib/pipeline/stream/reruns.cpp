#include "pipeline/stream/reruns.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hub_address.h"
#include "base/text.h"
#include "formats/ftw/journal.h"

namespace checkpoint {

PinnedSource pin_to_earlier_run(ReadOnlyFileSystem& fs, const std::string& typed,
                                const Path& journal) {
  if (!is_hub_address(typed)) return {typed};
  const std::string asked = hub_address(parse_hub_address(typed));
  const JournalHeader earlier = read_journal(fs, journal).value_or(Journal()).header;
  const std::string pinned = earlier.command.size() > 1 ? earlier.command[1] : "";
  if (is_hub_address(pinned) && (asked == earlier.asked || asked == pinned))
    return {pinned, earlier.asked};
  return {asked, asked};
}

std::optional<std::string> wrongly_fetched_file(const Report& report) {
  const auto found = std::ranges::find(report.findings, code::kHubWrongBytes.name, &Finding::code);
  if (found == report.findings.end()) return std::nullopt;
  return found->files.front();
}

void note_refetched(Report& report, const std::set<std::string>& files) {
  if (files.empty() || !report.ok()) return;
  add(report, code::kHubRefetched,
      {.message = fmt::format("{} arrived with wrong bytes, and right at the second try",
                              counted(files.size(), "file")),
       .files = {files.begin(), files.end()}});
}

}  // namespace checkpoint
