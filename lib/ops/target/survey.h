// The files that exist, block by block against their target.
#pragma once

#include <vector>

#include "ops/target/target.h"
#include "pipeline/writer.h"

namespace checkpoint {

enum class Verdict {
  kSame,
  kDiffers,
  kBlank,    // beyond the file's end, or zeros where there should be something
  kUnknown,  // the source has no say in it: unused bytes, or a tensor that it lacks
};

struct BlockSurvey {
  Block block;
  std::vector<Verdict> verdicts;  // by segment; empty for a block that is not there at all
  bool is_due = false;            // to be compared

  [[nodiscard]] bool is_wrong() const;
};

// Makes a block as it should be: from the source, but for what only the existing file can tell.
// For one thread.
class BlockMaker {
 public:
  BlockMaker(FileSystem& fs, const Target& target, SharedOperands& shared);

  // Page-aligned, and valid until the next call.
  Bytes make(BlockSurvey& survey, const Existing& existing);

 private:
  std::size_t read_existing(const Block& block, const Existing& existing, bool dispensable);

  FileSystem& fs_;
  const Plan& plan_;
  Gatherer gatherer_;
  AlignedBuffer buffer_;
};

struct Survey {
  std::vector<BlockSurvey> blocks;  // all of the plan, in order
  Checksums checksums;              // of the target, for the blocks that have verdicts

  // Calls `visit` for each segment that has a verdict.
  void for_each_segment(
      const std::function<void(const Block&, const Segment&, Verdict, const Digest&)>& visit) const;
};

// Whether the source says what this region holds.
bool is_dictated(const OutputFile& file, std::size_t region);

// Reads nothing. Of a file that is not there the first block is due, so that it can be held
// against stored checksums.
Survey start_survey(const Target& target);

// Compares the blocks that are due, and writes nothing. `on_block` is called on any thread.
void run_survey(FileSystem& fs, const Target& target, Survey& survey, const Controls& controls,
                const Tuning& tuning, const std::function<void(const BlockSurvey&)>& on_block = {});

}  // namespace checkpoint
