// Reading files at the disk's speed, and finding the segments that fail their digests.
#pragma once

#include <vector>

#include "checkpoint/controls.h"
#include "formats/ftw/checksums.h"
#include "io/file_system.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

struct CheckedFile {
  std::string name;  // in the folder
  const FileChecksums* stored = nullptr;
};

struct Damage {
  std::size_t file = 0;
  Segment segment;
};

// Returns the damaged ranges by file and offset. Adjacent segments of one region are merged.
// `observer` sees all that is read.
std::vector<Damage> find_damage(ReadOnlyFileSystem& fs, const Path& folder,
                                const std::vector<CheckedFile>& files, std::uint64_t block_bytes,
                                const BlockObserver& observer, const Controls& controls);

}  // namespace checkpoint
