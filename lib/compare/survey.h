// The files that exist, block by block against their target.
#pragma once

#include <vector>

#include "compare/target.h"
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

// Writes nothing. Of a file that is not there it makes the first block, which can be held against
// stored checksums.
Survey survey_target(FileSystem& fs, const Target& target, const Controls& controls,
                     const Tuning& tuning);

}  // namespace checkpoint
