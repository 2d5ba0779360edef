// A survey records the state of each block of a target: whether the bytes on disk are the ones that
// should be there.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <vector>

#include "ops/target/target.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

enum class SegmentState {
  // Known from stored checksums, without reading the donor:
  kPassesChecksum,
  kDamaged,  // also if the disk cannot read it
  // Known from a comparison with the donor:
  kEqualsDonor,
  kDonorDiffers,      // matches its checksum, and it is the donor that has other bytes
  kFewBytesDiffer,    // differs in a few bytes, as after damage
  kDiffers,           // differs throughout, as noise or another tensor would
  kTuned,             // differs throughout, but is close to the donor's
  kOlderForm,         // is the donor's as an older converter wrote it
  kNotFiniteInDonor,  // differs, and only the donor's has a NaN or an infinity
  kLeftAlone,         // differs, and is of Target::left_alone
  kBlank,             // beyond the file's end, or zeros where there should be something
  kNotInDonor,        // unused bytes, or a tensor that the donor lacks
};

// Whether a repair writes a segment that is in this state.
bool needs_mending(SegmentState state);

struct BlockState {
  Block block;
  std::vector<SegmentState> segments;  // empty until the block has been examined
  // The digests that the block should have, from the checksums or the donor; zeros until known.
  BlockDigests digests;
  // By segment, the digests of the directory's own bytes where they differ from the donor's.
  std::map<std::size_t, Digest> own_digests;
  // The segments in which only the directory has a NaN or an infinity.
  std::set<std::size_t> not_finite;

  // A block that has not been examined counts as wrong, so that a repair writes it.
  [[nodiscard]] bool is_wrong() const;
  [[nodiscard]] bool is_intact() const;
};

// All blocks of a target, in order.
using Survey = std::vector<BlockState>;

// A survey in which no block has been examined yet.
Survey blank_survey(const Target& target);

// Calls `visit` for each segment that has been examined.
void for_each_segment(
    const Target& target, const Survey& survey,
    const std::function<void(const BlockState&, std::size_t number, const Segment&)>& visit);

// Whether the donor determines what this region holds.
bool comes_from_donor(const OutputFile& file, std::size_t region);

// Reads the block from `existing` and from the donor, and records the comparison in `state`.
// Returns the block's correct content. That is the donor's, except in segments that it does not
// supply, or that match their digest in `recorded`, which is empty or has one element for each.
Bytes compare_block(ReadOnlyFileSystem& fs, const Target& target, const ExistingFile& existing,
                    BlockBuffers& buffers, BlockState& state,
                    const std::vector<const Digest*>& recorded = {});

// Makes these tensors part of Target::left_alone, and brings the survey into line.
void leave_alone(std::set<std::string> tensors, Target& target, Survey& survey);

// Calls `examine` for the blocks that are `chosen`, from several threads at once.
void examine_blocks(const Target& target, Survey& survey,
                    const std::function<bool(const BlockState&)>& chosen, std::string_view activity,
                    const Context& context,
                    const std::function<void(BlockState&, BlockBuffers&)>& examine);

}  // namespace checkpoint
