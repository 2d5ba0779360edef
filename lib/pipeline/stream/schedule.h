// The order of a streamed run: what is fetched when, and which blocks can then be made.
#pragma once

#include "pipeline/stream/piece_map.h"

namespace checkpoint {

struct Fetch {
  SourceRange range;   // whole pieces, of at most one block's size
  bool is_new = true;  // if not, an earlier run has hashed it, and an unfinished block needs it
  std::size_t blocks_end = 0;  // once it and all before it have arrived, so many blocks can be made
  std::uint64_t waiting_bytes = 0;  // the most so far that had arrived and still waited for a block
};

// All that is done up to the end of one source.
struct Stage {
  std::size_t fetches_end = 0;
  std::size_t blocks_end = 0;
  std::uint64_t waiting_bytes = 0;  // as in Fetch
  // The sources that can never be needed again: each block that they feed is made, and every source
  // of those blocks has met its hash. A block whose other source fails must be made again.
  std::vector<FileId> finished;
};

struct Schedule {
  std::vector<Block> blocks;       // in the order that they can be made
  std::size_t ready_at_start = 0;  // how many of them need no piece
  std::vector<Fetch> fetches;
  std::vector<Stage> stages;         // none if there are several lanes
  std::vector<std::uint32_t> uses;   // for each piece, how many of the blocks need it
  std::vector<std::uint32_t> holds;  // and how many of those need more than scraps of it
  std::size_t lanes = 1;
  std::uint64_t fetch_bytes = 0;
  std::uint64_t waiting_bytes = 0;  // the most at any time
};

// `hashed_bytes` says for each source how far an earlier run has hashed it. The sources are split
// into `lanes` runs of neighbours, whose fetches take turns so that all lanes end together.
Schedule schedule_stream(const Plan& plan, const PieceMap& pieces, std::vector<Block> blocks,
                         const std::vector<std::uint64_t>& hashed_bytes, std::size_t lanes = 1);

}  // namespace checkpoint
