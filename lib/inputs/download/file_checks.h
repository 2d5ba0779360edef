// What is wrong with a download's files, as opposed to its tensors.
#pragma once

#include "inputs/download/download.h"

namespace checkpoint {

// Tells a download that never finished from one that was damaged, by what its downloader left.
void mark_unfinished_files(Download& download);

// A fault is an error only where something needed is lost with the file.
void check_files(ReadOnlyFileSystem& fs, const Download& download, Report& report);

}  // namespace checkpoint
