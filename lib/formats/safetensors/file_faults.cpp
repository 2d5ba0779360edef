#include "formats/safetensors/file_faults.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace checkpoint {
namespace {

std::string_view condition_of(const Code& code) {
  static const std::map<std::string_view, std::string_view> kConditions = {
      {code::kFileMissing.name, "missing"},
      {code::kFileUnfinished.name, "unfinished: the download was interrupted or is still running"},
      {code::kFileBrokenLink.name, "missing behind a broken link"},
      {code::kFileShort.name, "too short"},
      {code::kFileLong.name, "too long"},
      {code::kFileNotWeights.name, "something other than weights"},
      {code::kFileBadHeader.name, "not valid safetensors"},
      {code::kFileHashMismatch.name, "different from the Hub's hash"},
      {code::kFileEdited.name, "edited"},
  };
  return kConditions.at(code.name);
}

// A line for each file. Of many files, those with the same cause share a line, which then leaves
// out what each of them holds.
std::vector<std::string> describe_files(const std::vector<const FaultyFile*>& files) {
  std::map<std::string_view, std::vector<std::string>> names_by_cause;
  for (const FaultyFile* file : files) names_by_cause[file->fault.cause].push_back(file->name);
  std::vector<std::string> lines;
  for (const FaultyFile* file : files) {
    const std::vector<std::string>& alike = names_by_cause.at(file->fault.cause);
    if (alike.size() <= kShortList) {
      lines.push_back(fmt::format("{}: {}{}{}", file->name, file->fault.cause,
                                  file->consequence.empty() ? "" : "; ", file->consequence));
    } else if (file->name == alike.front()) {
      lines.push_back(fmt::format("{}: {}", abridged(alike), file->fault.cause));
    }
  }
  return lines;
}

}  // namespace

void report_file_faults(Report& report, const Path& folder, const std::vector<FaultyFile>& files,
                        const FixMaker& fix) {
  std::map<std::pair<bool, std::string_view>, std::vector<const FaultyFile*>> groups;
  for (const FaultyFile& file : files)
    groups[{!file.matters, file.fault.code.name}].push_back(&file);
  for (auto& [key, group] : groups) {
    std::ranges::sort(group, {}, &FaultyFile::name);
    const Code& code = group.front()->fault.code;
    Wording wording{.message =
                        fmt::format("{} under {} {} {}", counted(group.size(), "file"), folder,
                                    group.size() == 1 ? "is" : "are", condition_of(code))};
    for (const FaultyFile* file : group) wording.files.push_back(file->name);
    wording.details = describe_files(group);
    wording.fix = fix(wording.files);
    Finding& finding = add(report, code, std::move(wording));
    if (!group.front()->matters) finding.severity = Severity::kNote;
  }
}

std::string describe_loss(std::size_t tensors, std::string_view first) {
  if (tensors == 1) return fmt::format("this affects the tensor {}", first);
  return fmt::format("this affects {}, such as {}", counted(tensors, "tensor"), first);
}

}  // namespace checkpoint
