// freetoken_checksums.json. A file is cut into segments at every block boundary and every region
// boundary (see layout.h), and each segment has its own digest. So blocks can be checked in any
// order, and damage can be traced to a tensor.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/digest.h"
#include "formats/ftw/layout.h"

namespace checkpoint {

inline constexpr std::uint64_t kDefaultBlockBytes = std::uint64_t{4} << 20;

// The digests of one block's segments, in order.
using BlockDigests = std::vector<Digest>;

struct FileChecksums {
  FileLayout layout;
  std::vector<BlockDigests> blocks;
};

struct Checksums {
  std::uint64_t block_bytes = kDefaultBlockBytes;
  std::vector<FileChecksums> files;
  // A copy of the index's source path, repository and revision, so that the download can still be
  // found if the index is lost.
  Provenance provenance;
  // Each tensor's type at the time of conversion. The digests alone would not catch an index that
  // was edited to another type of the same width.
  std::map<std::string, DType> tensor_types;

  [[nodiscard]] const FileChecksums* find(std::string_view name) const;
  // Like `find`, but falls back to the base name, to find a shard that was moved to another folder.
  [[nodiscard]] const FileChecksums* find_shard(std::string_view name) const;
  // Adds an entry whose digests are all zero, to be filled in.
  FileChecksums& add_blank(FileLayout layout);
  void add_index(std::string_view index_text);
};

// Whether a small file with one region has this content.
bool matches(const FileChecksums& stored, std::uint64_t block_bytes, std::string_view content);

// The digest of each segment of `block`, which is the file's content starting at `offset`.
BlockDigests digest_block(const FileLayout& layout, std::uint64_t offset, Bytes block);

// Gives `digest_block` for a block that is made from front to back.
class BlockDigester {
 public:
  BlockDigester(const FileLayout& layout, std::uint64_t offset, std::uint64_t bytes)
      : segments_(segments_of(layout, offset, bytes)), position_(offset) {}

  void add(Bytes next);
  [[nodiscard]] const BlockDigests& digests() const { return digests_; }

 private:
  std::vector<Segment> segments_;
  std::uint64_t position_;  // in the file
  DigestStream stream_;
  BlockDigests digests_;  // of the segments that are complete
};

// The text's length does not depend on the digests' values, so a plan can compute the file's size
// before any data is read.
std::string serialize_checksums(const Checksums& checksums);
// Throws json.value, checksums.damaged, or unsupported.format for a later version.
Checksums parse_checksums(const Json& json);

}  // namespace checkpoint
