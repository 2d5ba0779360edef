#include "ops/repair/examination.h"

#include <algorithm>
#include <cerrno>
#include <set>

namespace checkpoint {
namespace {

// The most blocks to compare in full because a sampled piece of them differs. A few are enough to
// refuse another model, where nearly every piece differs.
constexpr std::size_t kMostSuspectBlocks = 4;

class Examiner {
 public:
  Examiner(ReadOnlyFileSystem& fs, const Target& target, const RecordedDigests& recorded,
           RepairLog& log, const Context& context)
      : fs_(fs),
        target_(target),
        recorded_(recorded),
        log_(log),
        context_(context),
        result_{log.logged_survey()} {}

  Examination run() && {
    for (BlockState& state : result_.survey) apply_recorded_digests(state);
    examine_blocks(
        target_, result_.survey, [&](const BlockState& state) { return needs_examining(state); },
        "checking", context_,
        [&](BlockState& state, BlockBuffers& buffers) {
          if (!check_against_checksums(state, buffers)) compare(state, buffers);
          log_.note_examined(state);
        });

    BlockNumbers to_compare = first_wrong_blocks();
    to_compare.merge(compare_sample());
    examine_blocks(
        target_, result_.survey,
        [&](const BlockState& state) {
          return to_compare.contains({state.block.file, state.block.number});
        },
        "comparing", context_,
        [&](BlockState& state, BlockBuffers& buffers) { compare(state, buffers); });
    return std::move(result_);
  }

 private:
  using BlockNumbers = std::set<std::pair<std::size_t, std::size_t>>;  // file and block

  // For a block that the stored checksums cover: if it is unexamined, takes them as its expected
  // digests. If the repair log listed it with the same digests, marks it kIntact. kSame would be
  // wrong, as the earlier run may never have read the donor.
  void apply_recorded_digests(BlockState& state) const {
    if (!recorded_.covers(state.block)) return;
    BlockDigests recorded;
    for (const Digest* digest : recorded_.of(state.block)) recorded.push_back(*digest);
    if (state.segments.empty()) state.digests = recorded;
    if (state.digests == recorded) std::ranges::fill(state.segments, SegmentState::kIntact);
  }

  [[nodiscard]] bool needs_examining(const BlockState& state) const {
    const Block& block = state.block;
    if (!state.segments.empty() || log_.is_probably_unwritten(block)) return false;
    // Blocks past the end of the existing file are skipped, except in a copied file. The new
    // checksums need its digests even if it is missing and will not be written.
    return block.offset < target_.existing[block.file].info.size ||
           target_.plan.files[block.file].layout.role == FileRole::kCopy;
  }

  // Hashes the block on disk and marks each segment intact or damaged. Returns false if the block
  // must be compared with the donor instead: the checksums do not cover it, it cannot be read in
  // full, or the damage is in bytes that the donor does not supply.
  bool check_against_checksums(BlockState& state, BlockBuffers& buffers) const {
    const Block& block = state.block;
    const ExistingFile& existing = target_.existing[block.file];
    if (!recorded_.covers(block) || existing.info.size < block.offset + block.bytes) return false;
    const OutputFile& file = target_.plan.files[block.file];
    BlockDigests found;
    try {
      found = digest_block(file.layout, block.offset,
                           buffers.read(fs_, existing.path, block, block.bytes));
    } catch (const IoError& error) {
      if (error.error_number() != EIO) throw;
      return false;
    }
    const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
    for (std::size_t i = 0; i < segments.size(); ++i) {
      const bool is_intact = found[i] == state.digests[i];
      if (!is_intact && !comes_from_source(file, segments[i].region)) return false;
      state.segments.push_back(is_intact ? SegmentState::kIntact : SegmentState::kDamaged);
    }
    return true;
  }

  void compare(BlockState& state, BlockBuffers& buffers) const {
    compare_block(fs_, target_, target_.existing[state.block.file], buffers, state,
                  recorded_.of(state.block));
  }

  // The first wrong block of each file, provided that it has not been compared with the donor
  // yet and has a stored checksum to test the donor's bytes against.
  [[nodiscard]] BlockNumbers first_wrong_blocks() const {
    BlockNumbers blocks;
    std::set<std::size_t> files;
    for (const BlockState& state : result_.survey) {
      const Block& block = state.block;
      if (!state.is_wrong() || !files.insert(block.file).second) continue;
      const bool is_compared = !state.segments.empty() &&
                               std::ranges::count(state.segments, SegmentState::kDamaged) == 0;
      const auto is_recorded = [](const Digest* digest) { return digest != nullptr; };
      if (!is_compared && std::ranges::any_of(recorded_.of(block), is_recorded))
        blocks.emplace(block.file, block.number);
    }
    return blocks;
  }

  // Compares a sample of the intact blocks with the donor, and returns a few blocks in which a
  // piece differs. Comparing those in full shows which side is wrong. It may be the directory: a
  // block that is intact only according to the log may have been damaged since.
  BlockNumbers compare_sample() {
    BlockNumbers suspects;
    result_.sample = take_sample(fs_, target_, result_.survey, &BlockState::is_intact, context_);
    for (const SamplePiece& each : result_.sample) {
      if (!each.is_same && suspects.size() < kMostSuspectBlocks)
        suspects.emplace(each.piece.file, each.piece.number);
    }
    return suspects;
  }

  ReadOnlyFileSystem& fs_;
  const Target& target_;
  const RecordedDigests& recorded_;
  RepairLog& log_;
  const Context& context_;
  Examination result_;
};

}  // namespace

Examination examine_directory(ReadOnlyFileSystem& fs, const Target& target,
                              const RecordedDigests& recorded, RepairLog& log,
                              const Context& context) {
  return Examiner(fs, target, recorded, log, context).run();
}

}  // namespace checkpoint
