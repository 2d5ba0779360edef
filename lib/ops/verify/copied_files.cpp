#include "ops/verify/copied_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr auto kServingFiles = std::to_array<std::string_view>(
    {"added_tokens.json", "chat_template.jinja", "config.json", "encoding/encoding.py",
     "encoding/encoding_dsv4.py", "generation_config.json", "hf_quant_config.json",
     "inference/config.json", "preprocessor_config.json", "processor_config.json",
     "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"});

constexpr auto kTemplateFiles =
    std::to_array<std::string_view>({"chat_template.jinja", "tokenizer_config.json",
                                     "encoding/encoding.py", "encoding/encoding_dsv4.py"});

void report_added_files(const Directory& directory, const std::vector<std::string>& copied,
                        Report& report) {
  const std::set<std::string_view> known(copied.begin(), copied.end());
  std::vector<std::string> added;
  std::vector<std::string> moves;
  for (const ListedFile& file : directory.listing.files) {
    if (!is_read_when_serving(file.name) || known.contains(file.name)) continue;
    added.push_back(file.name);
    moves.push_back(command::set_aside(directory.folder() / file.name, ".unused"));
  }
  if (added.empty()) return;
  add(report, code::kFileAdded,
      {.message = fmt::format("added since the conversion, under {}: {}",
                              directory.folder().string(), joined(added)),
       .details = {fmt::format("FreeToken reads that when serving, and nothing verifies it. If you "
                               "added it on purpose, use --allow {}.",
                               code::kFileAdded.name)},
       .files = added,
       .fix = joined(moves, " && ")});
}

}  // namespace

bool is_read_when_serving(std::string_view name) {
  return std::ranges::count(kServingFiles, name) > 0 ||
         (name.starts_with("additional_chat_templates/") && name.ends_with(".jinja"));
}

bool has_finding_about(const Report& report, const Directory& directory, const std::string& name) {
  const std::string path = directory.folder() / name;
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return std::ranges::count(finding.files, name) + std::ranges::count(finding.files, path) > 0;
  });
}

void report_lost_copies(const Directory& directory, const std::vector<std::string>& names,
                        Report& report) {
  for (const bool is_needed : {true, false}) {
    std::vector<FaultyFile> lost;
    for (const std::string& name : names) {
      if (is_read_when_serving(name) != is_needed || has_finding_about(report, directory, name))
        continue;
      lost.push_back({name,
                      {code::kFileMissing, "was copied from the download, and is gone"},
                      is_needed ? "FreeToken reads it when serving" : ""});
    }
    if (lost.empty()) continue;
    report_file_faults(report, directory.folder(), lost, directory.remedies.repair_fix_maker());
    if (!is_needed) report.findings.back().severity = Severity::kWarning;
  }
}

void check_copied_files(const Directory& directory, Report& report) {
  if (!directory.index || !directory.index->copied_files) return;
  const std::vector<std::string>& copied = *directory.index->copied_files;
  std::vector<std::string> lost;
  for (const std::string& name : copied) {
    // The listing leaves out folders such as .github, from which the engine's converter copies.
    if (!directory.listing.has_file(name) && stays_inside(name) && !name.starts_with('.'))
      lost.push_back(name);
  }
  // These warnings are for files that the download may never have had. A loss is the better
  // diagnosis, and has a better fix.
  const auto is_lost = [&](std::string_view name) { return std::ranges::count(lost, name) > 0; };
  std::erase_if(report.findings, [&](const Finding& finding) {
    if (finding.code == code::kChatNoTemplate.name)
      return std::ranges::any_of(kTemplateFiles, is_lost);
    return finding.code == code::kFileMissing.name && finding.severity == Severity::kWarning &&
           std::ranges::any_of(finding.files, is_lost);
  });
  const std::size_t known = report.findings.size();
  const bool passed = attempt(report, [&] {
    report_lost_copies(directory, lost, report);
    report_added_files(directory, copied, report);
  });
  for (Finding& finding : std::span(report.findings).subspan(known)) finding.check = "files";
  if (!passed)
    std::ranges::find(report.checks, "files", &Check::name)->status = CheckStatus::kFailed;
}

}  // namespace checkpoint
