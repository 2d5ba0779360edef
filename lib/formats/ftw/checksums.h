// freetoken_checksums.json. A file is cut into segments at every block boundary and every region
// boundary (see layout.h), and each segment has its own digest. So blocks can be checked in any
// order, and damage can be traced to a tensor.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/digest.h"
#include "checkpoint/grounds.h"
#include "formats/ftw/layout.h"
#include "io/file_system.h"

namespace checkpoint {

// The digests of one block's segments, in order.
using BlockDigests = std::vector<Digest>;

struct FileChecksums {
  FileLayout layout;
  std::vector<BlockDigests> blocks;
  // One for each region. It is meaningful only where `has_grounds` says so.
  std::vector<Grounds> grounds = std::vector<Grounds>(layout.regions.size(), Grounds::kDownload);

  void set_grounds(Grounds value);
  [[nodiscard]] std::optional<Grounds> weakest_grounds() const;
};

// Grounds are recorded for tensors and copied files. Padding, headers and the index follow from
// those.
bool has_grounds(const FileLayout& layout, const Region& region);
std::string_view grounds_name(Grounds grounds);

struct Checksums {
  std::uint64_t block_bytes = kDefaultBlockBytes;
  std::vector<FileChecksums> files;  // grow it only with `add`; shards are in stream order
  // A copy of the index's source path, repository, revision, options, changed sources and accepted
  // files, so that a lost index can be rebuilt.
  Provenance provenance;
  // Each tensor's type at the time of conversion. The digests alone would not catch an index that
  // was edited to another type of the same width.
  std::map<std::string, DType> tensor_types;
  std::map<std::string, std::size_t, std::less<>> positions;  // in `files`, by name

  [[nodiscard]] const FileChecksums* find(std::string_view name) const;
  // Like `find`, but falls back to the base name, to find a shard that was moved to another folder.
  [[nodiscard]] const FileChecksums* find_shard(std::string_view name) const;
  // The weakest grounds of any tensor; nullopt if there is none. A copied file counts only if it is
  // sealed, or is known not to have been the Hub's.
  [[nodiscard]] std::optional<Grounds> weakest_grounds() const;

  FileChecksums& add(FileChecksums file);
  void remove(const std::string& name);
  // Adds an entry whose digests are all zero, to be filled in.
  FileChecksums& add_blank(FileLayout layout);
  // Records the index's text, its origin, and the types of the tensors in the shards added so far.
  void add_index(std::string_view index_text);
  // Puts the shards in the order that `index` has them in. The other files keep their places.
  void sort_shards(const FtwIndex& index);
};

// Whether a small file with one region has this content.
bool matches(const FileChecksums& stored, std::uint64_t block_bytes, std::string_view content);

// Whether there is a file at `path` with exactly the recorded content.
bool has_content(ReadOnlyFileSystem& fs, const Path& path, const FileChecksums& stored,
                 std::uint64_t block_bytes);
// Reads the file on one thread, so it is meant for small ones.
FileChecksums hash_file(ReadOnlyFileSystem& fs, const Path& path, FileLayout layout,
                        std::uint64_t block_bytes);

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
