// Compares the small files of an FTW directory with the index's list of what was copied.
#pragma once

#include <set>

#include "inputs/directory/directory.h"

namespace checkpoint {

// Adds file.missing and file.added to the check "files". A file that already has a finding gets no
// second one, so call this after the other checks of the structure.
void check_copied_files(const Directory& directory, Report& report);

// Adds file.missing for copied files that are gone: an error for those that are read when serving,
// and a warning for the others.
void report_lost_copies(const Directory& directory, const std::vector<std::string>& names,
                        Report& report);

// Adds file.added, unless `added` is empty.
void report_added_files(const Directory& directory, const std::vector<std::string>& added,
                        Report& report);

// The names of the directory's files that any finding is about.
std::set<std::string> files_with_findings(const Report& report, const Directory& directory);

}  // namespace checkpoint
