// An undo file holds what one run of a repair was about to replace without proof that it was wrong:
// a header line, and then the saved bytes. See docs/formats.md.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/context.h"
#include "formats/ftw/index.h"
#include "io/listing.h"

namespace checkpoint {

struct SavedRange {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  bool is_zeros = false;  // then no bytes are stored
};

struct SavedFile {
  std::string name;
  std::uint64_t size = 0;
  std::vector<SavedRange> ranges;
  bool is_whole = false;  // the ranges cover the file, which is replaced and not patched
  bool is_part = false;   // an earlier run had renamed it to NAME.part, and recorded its old size
};

struct UndoRecord {
  // The same in all runs of one repair: it identifies the checksums that the repair started from.
  std::string repair;
  std::string fingerprint;        // the index's, which a new conversion changes
  std::set<std::string> trusted;  // the tensors and copied files that are written on trust
  std::map<std::string, std::string> set_aside;  // the new name of each file that is renamed
  std::set<std::string> created;
  // A digest of each copied file that the repair writes, by which an undo notices a later edit.
  std::map<std::string, std::string> copies;
  // `layout_digest` before and after the repair. The saved index fits no other layout.
  std::set<std::string> layouts;
  std::vector<SavedFile> saved;

  // The size of the file that `write_undo_file` makes of this.
  [[nodiscard]] std::uint64_t file_bytes() const;
};

// Identifies the shards and the places of the tensors in them.
std::string layout_digest(const FtwIndex& index);
// For UndoRecord::copies. Empty for a file that is too large to be one that people edit.
std::string copy_digest(ReadOnlyFileSystem& fs, const Path& path);

// The numbers of the undo files in the listing, ascending.
std::vector<std::size_t> undo_file_numbers(const Listing& listing);

// Copies the saved ranges from the files beside `path`. The file appears whole or not at all, and
// is durable on return.
void write_undo_file(FileSystem& fs, const Path& path, const UndoRecord& record,
                     const Context& context);

// Throws undo.impossible if it is damaged, or unsupported.format for a later version.
UndoRecord read_undo_record(ReadOnlyFileSystem& fs, const Path& path);

// Calls `visit` with each piece of each saved range, in order. Throws undo.impossible at a piece
// that fails its checksum.
using PieceVisitor = std::function<void(const SavedFile& file, std::uint64_t offset, Bytes bytes)>;
void read_saved_bytes(ReadOnlyFileSystem& fs, const Path& path, const UndoRecord& record,
                      const PieceVisitor& visit);

}  // namespace checkpoint
