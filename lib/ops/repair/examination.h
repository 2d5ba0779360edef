// Finding a directory's wrong blocks while reading as little of the donor as possible.
#pragma once

#include "ops/repair/recorded_digests.h"
#include "ops/repair/repair_log.h"
#include "ops/repair/sample.h"

namespace checkpoint {

struct Examination {
  Survey survey;
  // Pieces of the donor, compared with bytes of the directory that pass their checksums.
  std::vector<SamplePiece> sample;
};

// Writes nothing but the repair log. It reads only these parts of the donor:
// - the blocks whose state the checksums cannot decide;
// - a sample of the blocks that pass their checksums, and the first wrong block of each file, so
//   that a wrong download is refused before anything is changed.
Examination examine_directory(ReadOnlyFileSystem& fs, const Target& target,
                              const RecordedDigests& recorded, RepairLog& log,
                              const Context& context);

}  // namespace checkpoint
