// The state of an unfinished run: which blocks are safely on disk, with their digests.
//
// Each line carries its own checksum and lines are only appended, so a line torn by a crash is
// simply where the journal ends. See docs/formats.md.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/sha.h"
#include "formats/ftw/checksums.h"
#include "io/file_system.h"

namespace checkpoint {

// A line of JSON that carries its own checksum, as the logs and the undo files have them.

// `json_text` must be on one line. The result ends with a line end.
std::string checked_line(std::string_view json_text);
// Returns an absent value if the line, given without its end, does not match its checksum.
Json parse_checked_line(std::string_view line, const std::string& file);

// Version 2 adds the hashing of sources, and version 3 `differs` and `is_suspect`.
inline constexpr std::uint64_t kJournalVersion = 3;

struct JournalHeader {
  std::string plan;                  // Plan::identity() of the run
  std::vector<std::string> command;  // the command line that completes the run
  std::vector<std::string> files;    // every file that the run may create or remove
  std::string stream;  // PieceMap::identity(), if the sources are hashed while they are read
  std::string asked;   // the address on the Hub as the user gave it, before it was pinned
  std::uint64_t version = kJournalVersion;
};

// The next part of a source that has been hashed. One that ends the file is logged only if the run
// accepted the file. One without any bytes voids all earlier parts of its source.
struct HashedPart {
  std::size_t source = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  ResumableSha256::State state{};  // after this part
  std::vector<Digest> pieces;
  bool differs = false;  // it ends a file that was accepted although it failed its hash
};

struct DoneBlock {
  std::size_t file = 0;
  std::size_t number = 0;
  BlockDigests digests;
  bool is_suspect = false;  // it may hold a NaN or part of a hole, so a rerun must look at it
};

struct Journal {
  JournalHeader header;  // empty if even the first line is damaged
  std::vector<DoneBlock> blocks;
  std::vector<HashedPart> parts;
};

// Throws unsupported.format for a later version.
Journal parse_journal(std::string_view text, const std::string& file);
std::optional<Journal> read_journal(ReadOnlyFileSystem& fs, const Path& path);

std::string journal_line(const JournalHeader& header);
std::string journal_lines(const std::vector<DoneBlock>& blocks);
std::string journal_lines(const std::vector<HashedPart>& parts);

}  // namespace checkpoint
