// Running an operation on a model from the Hub again: at the same commit, and after wrong bytes.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "io/file_system.h"

namespace checkpoint {

struct PinnedSource {
  std::string source;  // what to open
  std::string asked;   // for JournalHeader::asked; empty unless the source is on the Hub
};

// If the journal at that path is of a run that was given the same address, the source is that run's
// commit, wherever the branch has moved since. Otherwise it is `typed`.
PinnedSource pin_to_earlier_run(ReadOnlyFileSystem& fs, const std::string& typed,
                                const Path& journal);

// The file that the report shows to have arrived with wrong bytes, if any.
std::optional<std::string> wrongly_fetched_file(const Report& report);
void note_refetched(Report& report, const std::set<std::string>& files);

// Gives each file that failed its hash one more fetch. `rerun` must resume the run that gave
// `result`.
template <typename Result, typename Rerun>
void refetch_wrong_files(Result& result, bool is_from_hub, const Rerun& rerun) {
  // A value is inspected before its file's hash is known, so the transfer may have made the NaN.
  if (result.plan && is_from_hub && !result.report.ok() &&
      has_finding(result.report, code::kValuesNotFinite))
    result.report = rerun().report;
  std::set<std::string> refetched;
  while (const std::optional<std::string> file = wrongly_fetched_file(result.report)) {
    if (!result.plan || !refetched.insert(*file).second) return;
    result.report = rerun().report;
  }
  note_refetched(result.report, refetched);
}

}  // namespace checkpoint
