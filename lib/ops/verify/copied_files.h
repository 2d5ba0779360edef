// Compares the small files of an FTW directory with the index's list of what was copied.
#pragma once

#include "inputs/directory/directory.h"

namespace checkpoint {

// Whether the engine or transformers reads a file of this name, if it is there.
bool is_read_when_serving(std::string_view name);

// Adds file.missing and file.added to the check "files". A file that already has a finding gets no
// second one, so call this after the other checks of the structure.
void check_copied_files(const Directory& directory, Report& report);

// Adds file.missing for copied files that are gone: an error for those that are read when serving,
// and a warning for the others.
void report_lost_copies(const Directory& directory, const std::vector<std::string>& names,
                        Report& report);

// Whether any finding is about this file of the directory.
bool has_finding_about(const Report& report, const Directory& directory, const std::string& name);

}  // namespace checkpoint
