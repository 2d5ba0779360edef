#include "checks/renamed_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/findings.h"
#include "base/regex.h"
#include "base/text.h"
#include "commands/hub_address.h"
#include "formats/safetensors/scan.h"
#include "inputs/serving_files.h"

namespace checkpoint {
namespace {

// By the name that a file should have, which no file has.
using RenamedFiles = std::map<std::string, std::vector<std::string>>;

std::size_t find_mark(std::string_view name, const Regex& mark) {
  std::size_t at = 0;
  do {
    at = name.find_first_of("?. (-", at + 1);
  } while (at != std::string_view::npos && !mark.matches_start(name.substr(at)));
  return at;
}

std::string name_before_saving(std::string name) {
  static const Regex kAfterExtension(R"((\?download=\w+)?(\.txt|\.\d\d?)?\z)", "");
  static const Regex kBeforeExtension(R"(( ?\(\d+\)|-\d\d?| copy)\.\w+\z)", "");
  const std::size_t tail = find_mark(name, kAfterExtension);
  if (tail != std::string::npos && name.find('.') < tail) name.erase(tail);
  if (const std::size_t at = find_mark(name, kBeforeExtension); at != std::string::npos)
    name.erase(at, name.rfind('.') - at);
  return name;
}

RenamedFiles find_renamed_files(const Listing& listing) {
  RenamedFiles renamed;
  for (const ListedFile& file : listing.files) {
    const std::string name = name_before_saving(file.name);
    if (file.info.is_file() && listing.find(name) == nullptr)
      renamed[name].push_back(fmt::format("\"{}\"", file.name));
  }
  return renamed;
}

std::string advise_renaming(const Listing& listing, const RenamedFiles& files) {
  std::vector<std::string> steps;
  for (const auto& [name, others] : files)
    steps.push_back(fmt::format("{} to {}", joined(others, " or "), name));
  return fmt::format("{}rename {}",
                     is_hub_address(listing.folder) ? "download the model, and " : "",
                     abridged(steps));
}

}  // namespace

void explain_renamed_files(const Listing& listing, Report& report) {
  const RenamedFiles renamed = find_renamed_files(listing);
  if (renamed.empty()) return;
  constexpr const char* kCause = "A browser or downloader seems to have changed a file's name";
  std::set<std::string> explained;
  for (Finding& finding : report.findings) {
    if (finding.severity == Severity::kNote) continue;
    RenamedFiles own;
    for (const auto& [name, others] : renamed) {
      const bool is_missed = finding.code == code::kSourceNoWeights.name
                                 ? is_safetensors_name(name)
                                 : std::ranges::count(finding.files, name) > 0;
      if (!is_missed) continue;
      own[name] = others;
      explained.insert(name);
    }
    if (own.empty()) continue;
    const std::string advice = advise_renaming(listing, own);
    if (own.size() < finding.files.size()) {
      finding.details.push_back(fmt::format("{}. First {}.", kCause, advice));
    } else {
      finding.details.push_back(fmt::format("{}.", kCause));
      set_fix(finding, advice);
    }
  }
  for (const auto& [name, others] : renamed) {
    if (explained.contains(name) || !is_read_when_serving(name)) continue;
    Finding& finding =
        add(report, code::kFileMissing,
            {.message = fmt::format("{} is missing under {}", name, listing.folder),
             .details = {fmt::format("{}, so FreeToken would start without it.", kCause)},
             .files = {name},
             .fix = advise_renaming(listing, {{name, others}})});
    finding.severity = Severity::kWarning;
    finding.check = "files";
  }
}

}  // namespace checkpoint
