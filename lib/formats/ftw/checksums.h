// freetoken_checksums.json. A file is cut at every block and region boundary, and each segment has
// its own digest: blocks can be checked in any order, and damage has a name.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/digest.h"
#include "formats/ftw/layout.h"

namespace checkpoint {

inline constexpr std::uint64_t kDefaultBlockBytes = std::uint64_t{4} << 20;

// Of the segments of one block, in order.
using BlockDigests = std::vector<Digest>;

struct FileChecksums {
  FileLayout layout;
  std::vector<BlockDigests> blocks;
};

struct Checksums {
  std::uint64_t block_bytes = kDefaultBlockBytes;
  std::vector<FileChecksums> files;
  // The download's path, repository and revision again, so that a lost index can be mended.
  Provenance provenance;
  // As the index first gave them. Another type of the same width would pass every digest.
  std::map<std::string, DType> tensor_types;

  [[nodiscard]] const FileChecksums* find(std::string_view name) const;
  // Also finds a shard that was moved to another folder, by the last part of its name.
  [[nodiscard]] const FileChecksums* find_shard(std::string_view name) const;
  // Adds an entry whose digests are all zero, to be filled in.
  FileChecksums& add_blank(FileLayout layout);
  void add_index(std::string_view index_text);
};

// Whether a small file with one region has this content.
bool matches(const FileChecksums& stored, std::uint64_t block_bytes, std::string_view content);

// `block` is the file's content from `offset` on.
BlockDigests digest_block(const FileLayout& layout, std::uint64_t offset, Bytes block);

// Its length does not depend on the digests, so a plan can tell it beforehand.
std::string serialize_checksums(const Checksums& checksums);
// Throws json.value, checksums.damaged, or unsupported.format for a later version.
Checksums parse_checksums(const Json& json);

}  // namespace checkpoint
