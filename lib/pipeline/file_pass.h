// The one pass over files that exist. It reads them at the disk's speed, holds them against their
// checksums, and shows each block to whoever else wants it, such as the value scan and the id.
#pragma once

#include "formats/ftw/checksums.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

// Sees each block that a pass reads, on the thread that read it. `file` is a name in the folder.
using BlockObserver =
    std::function<void(const std::string& file, std::uint64_t offset, Bytes block)>;

struct PassedFile {
  std::string name;                       // in the folder
  std::uint64_t bytes = 0;                // how much to read, from its start
  const FileChecksums* stored = nullptr;  // if given, they cover just those bytes
};

struct FilePass {
  std::vector<PassedFile> files;
  std::string_view activity = "checking";
  std::uint64_t block_bytes = kDefaultBlockBytes;  // that of the checksums, if there are any
  BlockObserver observer;                          // may be empty

  void add_checked(std::string name, const FileChecksums& stored) {
    files.push_back({std::move(name), stored.layout.size(), &stored});
  }
};

struct Damage {
  std::size_t file = 0;  // in FilePass::files
  Segment segment;
};

// Returns the ranges that fail their checksums, by file and offset. Adjacent segments of one region
// are merged.
std::vector<Damage> read_files(ReadOnlyFileSystem& fs, const Path& folder, const FilePass& pass,
                               const Context& context);

}  // namespace checkpoint
