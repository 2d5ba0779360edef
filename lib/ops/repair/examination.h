// Finding a directory's wrong blocks while reading as little of the download as possible.
#pragma once

#include <set>

#include "ops/repair/recorded_digests.h"
#include "ops/repair/repair_log.h"

namespace checkpoint {

struct Examination {
  Survey survey;
  // The file roles (shard, table) for which a sampled piece of the download equals bytes of the
  // directory that pass their checksums. That is evidence that the download is the right one.
  std::set<FileRole> matched_by_sample;
};

// Writes nothing but the repair log. It reads only these parts of the download:
// - the blocks whose state the checksums cannot decide;
// - a sample of the blocks that pass their checksums, and the first wrong block of each file, so
//   that a wrong download is refused before anything is changed.
Examination examine_directory(ReadOnlyFileSystem& fs, const Target& target,
                              const RecordedDigests& recorded, RepairLog& log,
                              const Controls& controls, const Tuning& tuning);

}  // namespace checkpoint
