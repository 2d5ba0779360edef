#include "ops/target/survey.h"
#include "inputs/directory/older_forms.h"
#include "values/likeness.h"
#include "values/non_finite.h"

#include <algorithm>
#include <cerrno>

namespace checkpoint {
namespace {

// Reads the block from the existing file, padded with zeros past the file's end. Returns an empty
// span if it is unreadable and the donor can replace it.
MutableBytes read_existing(ReadOnlyFileSystem& fs, const ExistingFile& existing, const Block& block,
                           bool source_has_all, BlockBuffers& buffers) {
  // A sector that cannot be read is damage like any other, and writing it anew often cures it. Its
  // bytes cannot be saved, so one failure is not enough to give them up.
  constexpr int kReadTries = 2;
  for (int tries = 0; tries < kReadTries; ++tries) {
    try {
      return buffers.read(fs, existing.path, block,
                          std::min(block.bytes, existing.info.size - block.offset));
    } catch (const IoError& error) {
      if (error.error_number() != EIO || !source_has_all) throw;
    }
  }
  return {};
}

SegmentState compare_segment(Bytes found, Bytes wanted, const Digest* recorded) {
  // Two unrelated tensors differ in most bytes, and even a light fine-tune changes more than this.
  constexpr std::size_t kBytesPerSpot = 64;
  if (same_bytes(found, wanted)) return SegmentState::kEqualsDonor;
  if (recorded != nullptr && digest_of(found) == *recorded) return SegmentState::kDonorDiffers;
  if (is_zeros(found)) return SegmentState::kBlank;
  const std::size_t most = divide_up(found.size(), kBytesPerSpot);
  std::size_t spots = 0;
  for (std::size_t i = 0; i < found.size() && spots <= most; ++i)
    spots += found[i] != wanted[i] ? 1U : 0U;
  return spots <= most ? SegmentState::kFewBytesDiffer : SegmentState::kDiffers;
}

// Looks closer at segment `number` of `state`, which is kFewBytesDiffer or kDiffers. `offset` is
// within its tensor.
void classify_difference(Bytes found, Bytes wanted, std::uint64_t offset, DType type,
                         std::size_t number, BlockState& state) {
  constexpr std::size_t kWidestValue = 8;
  const std::size_t skip = std::min(round_up(offset, kWidestValue) - offset, found.size());
  const auto is_finite = [&](Bytes bytes) {
    const std::size_t width = std::max<std::size_t>(1, byte_width(type));
    return !find_non_finite(type, bytes.subspan(skip, round_down(bytes.size() - skip, width)));
  };
  const bool is_ours_finite = is_finite(found);
  const bool is_theirs_finite = is_finite(wanted);
  if (!is_ours_finite && is_theirs_finite) state.not_finite.insert(number);
  if (is_ours_finite && !is_theirs_finite) {
    state.segments[number] = SegmentState::kNotFiniteInDonor;
  } else if (looks_tuned(found.subspan(skip), wanted.subspan(skip))) {
    state.segments[number] = SegmentState::kTuned;
  }
}

bool is_derived(const Content& content) {
  return std::ranges::any_of(content.extents, [](const Extent& extent) {
    return std::holds_alternative<Derived>(extent.origin);
  });
}

struct Fetched {
  Bytes block;
  Bytes found;  // the directory's bytes; empty if it has none
  const std::vector<const Digest*>& recorded;
};

// A range from the Hub has no hash, and a byte that the transfer changed would look like damage. So
// a segment that fails its checksum, or differs from the directory in a few bytes, is fetched
// again. Returns the block with the best of each segment.
Bytes refetch_doubtful(const Plan& plan, const Block& block, const Fetched& fetched,
                       BlockBuffers& buffers) {
  const OutputFile& file = plan.files[block.file];
  const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
  const MutableBytes best = buffers.keep(fetched.block);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    if (!file.fills[segment.region].content) continue;
    const std::uint64_t skip = segment.offset - block.offset;
    const MutableBytes bytes = best.subspan(skip, segment.bytes);
    const Digest* recorded = fetched.recorded.empty() ? nullptr : fetched.recorded[i];
    const auto is_doubtful = [&] {
      if (recorded != nullptr) return digest_of(bytes) != *recorded;
      if (fetched.found.empty()) return false;
      const SegmentState state =
          compare_segment(fetched.found.subspan(skip, segment.bytes), bytes, nullptr);
      // One wrong byte in a scale changes all the values that are derived with it.
      return state == SegmentState::kFewBytesDiffer ||
             (state == SegmentState::kDiffers && is_derived(*file.fills[segment.region].content));
    };
    if (!is_doubtful()) continue;
    bool is_first = true;
    read_until_confirmed(/*is_remote=*/true, [&] {
      const Bytes again = buffers.gather({block.file, block.number, segment.offset, segment.bytes});
      // Without a checksum, the fetch to keep is the one that another confirms.
      const bool agrees = !std::exchange(is_first, false) && same_bytes(again, bytes);
      std::ranges::copy(again, bytes.begin());
      return (recorded == nullptr && agrees) || !is_doubtful();
    });
  }

  return best;
}

}  // namespace

bool needs_mending(SegmentState state) {
  using enum SegmentState;
  return state == kDamaged || state == kFewBytesDiffer || state == kDiffers || state == kTuned ||
         state == kOlderForm || state == kNotFiniteInDonor || state == kBlank;
}

bool BlockState::is_wrong() const {
  return segments.empty() || std::ranges::any_of(segments, needs_mending);
}

bool BlockState::is_intact() const {
  return !segments.empty() &&
         std::ranges::count(segments, SegmentState::kPassesChecksum) == std::ssize(segments);
}

Survey blank_survey(const Target& target) {
  const Plan& plan = target.plan;
  std::vector<Block> blocks;
  for (std::size_t i = 0; i < plan.files.size(); ++i)
    append_blocks(blocks, i, plan.files[i].layout.size(), plan.block_bytes);
  Survey survey;
  for (const Block& block : blocks) {
    const std::size_t segments =
        segments_of(plan.files[block.file].layout, block.offset, block.bytes).size();
    survey.push_back({.block = block, .digests = BlockDigests(segments)});
  }
  return survey;
}

void for_each_segment(
    const Target& target, const Survey& survey,
    const std::function<void(const BlockState&, std::size_t number, const Segment&)>& visit) {
  for (const BlockState& state : survey) {
    const Block& block = state.block;
    const std::vector<Segment> segments =
        segments_of(target.plan.files[block.file].layout, block.offset, block.bytes);
    for (std::size_t i = 0; i < state.segments.size(); ++i) visit(state, i, segments[i]);
  }
}

// Padding shorter than the alignment must be zeros, so it counts as supplied by the donor. A
// longer gap holds data of an earlier index and is left alone.
bool comes_from_donor(const OutputFile& file, std::size_t region) {
  const Region& place = file.layout.regions[region];
  return file.fills[region].content ||
         (place.kind == RegionKind::kPadding && place.bytes < kFtwAlignment);
}

Bytes compare_block(ReadOnlyFileSystem& fs, const Target& target, const ExistingFile& existing,
                    BlockBuffers& buffers, BlockState& state,
                    const std::vector<const Digest*>& recorded) {
  const Plan& plan = target.plan;
  const Block& block = state.block;
  const OutputFile& file = plan.files[block.file];
  const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
  const auto is_from_source = [&](const Segment& segment) {
    return comes_from_donor(file, segment.region);
  };
  const bool is_there = block.offset < existing.info.size;
  const MutableBytes merged =
      is_there ? read_existing(fs, existing, block, std::ranges::all_of(segments, is_from_source),
                               buffers)
               : MutableBytes();
  Bytes expected = buffers.gather(block);
  if (plan.has_remote_source())
    expected = refetch_doubtful(plan, block, {expected, merged, recorded}, buffers);

  state.segments.assign(segments.size(),
                        is_there && merged.empty() ? SegmentState::kDamaged : SegmentState::kBlank);
  for (std::size_t i = 0; i < segments.size() && !merged.empty(); ++i) {
    const Segment& segment = segments[i];
    const MutableBytes found = merged.subspan(segment.offset - block.offset, segment.bytes);
    const Bytes wanted = expected.subspan(segment.offset - block.offset, segment.bytes);
    if (segment.offset + segment.bytes <= existing.info.size) {
      state.segments[i] =
          is_from_source(segment)
              ? compare_segment(found, wanted, recorded.empty() ? nullptr : recorded[i])
              : SegmentState::kNotInDonor;
    }
    if (state.segments[i] == SegmentState::kFewBytesDiffer ||
        state.segments[i] == SegmentState::kDiffers) {
      const Region& region = file.layout.regions[segment.region];
      const auto form = target.forms.find(region.name);
      state.own_digests[i] = digest_of(found);
      if (target.left_alone.contains(region.name)) {
        state.segments[i] = SegmentState::kLeftAlone;
      } else if (form != target.forms.end() && form->second.may_have_one_added &&
                 has_one_added(found, wanted, form->second.value_type)) {
        state.segments[i] = SegmentState::kOlderForm;
      } else if (form != target.forms.end()) {
        const std::uint64_t offset =
            file.fills[segment.region].skip + segment.offset - region.offset;
        classify_difference(found, wanted, offset, form->second.value_type, i, state);
      }
    }
    if (is_from_source(segment) && needs_mending(state.segments[i]))
      std::ranges::copy(wanted, found.begin());
  }
  const Bytes result = merged.empty() ? expected : merged;
  state.digests = digest_block(file.layout, block.offset, result);
  return result;
}

void leave_alone(std::set<std::string> tensors, Target& target, Survey& survey) {
  target.left_alone = std::move(tensors);
  for (BlockState& state : survey) {
    OutputFile& file = target.plan.files[state.block.file];
    const std::vector<Segment> segments =
        segments_of(file.layout, state.block.offset, state.block.bytes);
    for (const auto& [i, digest] : state.own_digests) {
      if (!target.left_alone.contains(file.layout.regions[segments[i].region].name)) continue;
      state.segments[i] = SegmentState::kLeftAlone;
      state.digests[i] = digest;
      file.identical_source.reset();  // so that no link to the donor's file takes its place
    }
  }
}

void examine_blocks(const Target& target, Survey& survey,
                    const std::function<bool(const BlockState&)>& chosen, std::string_view activity,
                    const Context& context,
                    const std::function<void(BlockState&, BlockBuffers&)>& examine) {
  std::vector<Block> blocks;
  std::vector<BlockState*> states;
  for (BlockState& state : survey) {
    if (!chosen(state)) continue;
    blocks.push_back(state.block);
    states.push_back(&state);
  }
  if (blocks.empty()) return;
  for_each_block(
      target.plan, {activity, blocks}, context,
      [&](std::size_t place, BlockBuffers& buffers) { examine(*states[place], buffers); });
}

}  // namespace checkpoint
