#include "ops/verify/edited_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "inputs/serving_files.h"

namespace checkpoint {
namespace {

// Nullopt if there is no source at hand, or it lacks the file.
std::optional<bool> is_as_in_source(const Directory& directory, const ListedFile& file) {
  ReadOnlyFileSystem& fs = *directory.fs;
  if (directory.remedies.source().empty()) return std::nullopt;
  const Path original = Path(directory.remedies.source()) / file.name;
  const FileInfo info = fs.info(original, Links::kFollow);
  if (!info.is_file() || std::max(info.size, file.info.size) > limit::kJsonBytes)
    return std::nullopt;
  return without_byte_order_mark(read_file(fs, original, limit::kJsonBytes)) ==
         without_byte_order_mark(read_file(fs, directory.folder() / file.name, limit::kJsonBytes));
}

bool bears_on(const std::string& file, const Finding& finding) {
  if (finding.check == "tokenizer")
    return is_read_when_serving(file) && finding.code != code::kJsonSyntax.name;
  return describes_tensors(file) &&
         (finding.check == "config" || finding.code == code::kPleMismatch.name);
}

// One changed byte of a config can look like a model that is unsupported.
void doubt_unsupported(const Directory& directory, Finding& finding) {
  if (finding.check != "config" || !finding.code.starts_with("unsupported.") ||
      !directory.remedies.source().empty() ||
      directory.is_as_recorded(std::string(kConfigName)).has_value() ||
      !directory.listing.has_file(kConfigName))
    return;
  finding.details.push_back(
      fmt::format("If {} is as it was converted, {}. Otherwise the fix restores it.", kConfigName,
                  finding.fix));
  set_fix(finding, directory.remedies.revert({std::string(kConfigName)}));
}

void fit_fix(const Directory& directory, Finding& finding) {
  std::vector<std::string> changed;
  for (const ListedFile& file : directory.listing.files) {
    const bool is_named = std::ranges::any_of(finding.files, [&](const std::string& name) {
      return directory.folder() / name == directory.folder() / file.name;
    });
    if (!file.info.is_file() ||
        !(is_named ? is_read_when_serving(file.name) : bears_on(file.name, finding)))
      continue;
    const std::optional<bool> in_source = is_as_in_source(directory, file);
    const std::optional<bool> recorded = directory.is_as_recorded(file.name);
    const std::optional<bool> is_original = recorded ? recorded : in_source;
    if (is_named && finding.code == code::kJsonSyntax.name && is_original == true &&
        in_source != false) {
      finding.details.emplace_back("The download has the same fault, so a repair would not help.");
      set_fix(finding, fmt::format("correct {} in an editor", (directory.folder() / file.name)));
      return;
    }
    if (is_original != false) continue;
    if (is_named) {
      changed = {file.name};
      break;
    }
    changed.push_back(file.name);
  }
  if (changed.empty()) return doubt_unsupported(directory, finding);
  finding.details.push_back(fmt::format("Changed since the conversion: {}", folded(changed)));
  set_fix(finding, directory.remedies.revert(changed));
}

}  // namespace

void fit_fixes_to_edits(const Directory& directory, Report& report) {
  for (Finding& finding : report.findings) {
    // These have fixes that do not depend on an edit, and that keep it.
    const bool is_apart =
        finding.code == code::kJsonMark.name || finding.code == code::kFileMissing.name ||
        finding.code == code::kTokenizerMissing.name || finding.code == code::kConfigMissing.name;
    if (finding.severity == Severity::kError && !is_apart) fit_fix(directory, finding);
  }
}

}  // namespace checkpoint
