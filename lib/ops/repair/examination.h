// Finding a directory's wrong blocks while reading as little of the download as possible.
#pragma once

#include <set>

#include "ops/repair/recorded_digests.h"
#include "ops/repair/repair_log.h"

namespace checkpoint {

struct Examination {
  Survey survey;
  // The kinds of file in which a sample of the download equals bytes that pass their checksums.
  std::set<FileRole> matched_by_sample;
};

// Writes nothing but the log. From the download it reads the blocks that have no checksums, a
// sample of those that pass them, and the first wrong block of each file, so that a wrong download
// is refused before anything is changed.
Examination examine_directory(ReadOnlyFileSystem& fs, const Target& target,
                              const RecordedDigests& recorded, RepairLog& log,
                              const Controls& controls, const Tuning& tuning);

}  // namespace checkpoint
