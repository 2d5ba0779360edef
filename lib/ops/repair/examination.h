// Finding a directory's wrong blocks while reading as little of the donor as possible. It also
// takes the samples by which identity.h judges a donor.
#pragma once

#include <set>
#include <vector>

#include "ops/repair/recorded_digests.h"
#include "ops/repair/repair_log.h"
#include "ops/target/survey.h"

namespace checkpoint {

// A small piece of a tensor, read from both the directory and the donor.
struct SamplePiece {
  Block piece;  // a byte range within the block that `piece.number` names
  std::string tensor;
  bool is_same = false;
  bool is_zeros = false;  // whether the directory's bytes are all zero
};

// Compares a piece of up to 48 tensors of the shards and 48 of the tables, evenly spread. That
// reads at most 3 MiB of the donor. Pieces come only from blocks for which `usable` returns
// true.
std::vector<SamplePiece> take_sample(ReadOnlyFileSystem& fs, const Target& target,
                                     const Survey& survey,
                                     const std::function<bool(const BlockState&)>& usable,
                                     const Context& context);

// The target's shards whose names were exchanged with other files: the start of what one should
// hold is found under another name, or it begins as another shard should, or as text.
std::set<std::size_t> find_misplaced_shards(const Directory& directory, const Target& target,
                                            const Context& context);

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
