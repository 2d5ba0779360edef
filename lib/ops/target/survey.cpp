#include "ops/target/survey.h"

#include <algorithm>
#include <cerrno>

namespace checkpoint {
namespace {

bool same(Bytes a, Bytes b) { return a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0; }

bool is_zeros(Bytes bytes) {
  return bytes.empty() || (bytes.front() == std::byte{0} && same(bytes.subspan(1), bytes));
}

}  // namespace

bool BlockSurvey::is_wrong() const {
  return verdicts.empty() || std::ranges::any_of(verdicts, [](Verdict verdict) {
           return verdict == Verdict::kDiffers || verdict == Verdict::kBlank;
         });
}

BlockMaker::BlockMaker(FileSystem& fs, const Target& target, SharedOperands& shared)
    : fs_(fs),
      plan_(target.plan),
      gatherer_(fs, target.plan, shared),
      buffer_(target.plan.block_bytes) {}

std::size_t BlockMaker::read_existing(const Block& block, const Existing& existing,
                                      bool dispensable) {
  if (existing.info.size <= block.offset) return 0;
  const std::size_t bytes = std::min(block.bytes, existing.info.size - block.offset);
  OpenFile file(fs_, existing.path, Access::kRead, Caching::kDirect);
  try {
    file.read(block.offset, buffer_.bytes().first(round_up(bytes, kPageBytes)), bytes);
    return bytes;
  } catch (const IoError& error) {
    // A sector that cannot be read is damage like any other, and writing it anew often cures it.
    if (error.error_number() != EIO || !dispensable) throw;
    return 0;
  }
}

Bytes BlockMaker::make(BlockSurvey& survey, const Existing& existing) {
  const Block& block = survey.block;
  const OutputFile& file = plan_.files[block.file];
  const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
  const auto dictated = [&](const Segment& segment) { return is_dictated(file, segment.region); };
  const std::size_t present =
      read_existing(block, existing, std::ranges::all_of(segments, dictated));
  const Bytes expected = gatherer_.gather(block);
  if (present == 0) {
    survey.verdicts.assign(segments.size(), Verdict::kBlank);
    return expected;
  }
  const MutableBytes result = buffer_.bytes().first(block.bytes);
  std::ranges::fill(result.subspan(present), std::byte{0});
  survey.verdicts.clear();
  for (const Segment& segment : segments) {
    const std::size_t start = segment.offset - block.offset;
    const MutableBytes found = result.subspan(start, segment.bytes);
    const Bytes wanted = expected.subspan(start, segment.bytes);
    Verdict& verdict = survey.verdicts.emplace_back(Verdict::kBlank);
    if (start + segment.bytes <= present) {
      if (!dictated(segment) || same(found, wanted)) {
        verdict = dictated(segment) ? Verdict::kSame : Verdict::kUnknown;
        continue;
      }
      if (!is_zeros(found)) verdict = Verdict::kDiffers;
    }
    if (dictated(segment)) std::ranges::copy(wanted, found.begin());
  }
  return result;
}

void Survey::for_each_segment(
    const std::function<void(const Block&, const Segment&, Verdict, const Digest&)>& visit) const {
  for (const auto& [block, verdicts, is_due] : blocks) {
    const FileChecksums& file = checksums.files[block.file];
    const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
    for (std::size_t i = 0; i < verdicts.size(); ++i)
      visit(block, segments[i], verdicts[i], file.blocks[block.number][i]);
  }
}

// Padding is zeros. A longer gap is what some earlier index used, and is left alone.
bool is_dictated(const OutputFile& file, std::size_t region) {
  const Region& place = file.layout.regions[region];
  return file.fills[region].content ||
         (place.kind == RegionKind::kPadding && place.bytes < kFtwAlignment);
}

Survey start_survey(const Target& target) {
  Survey survey{.checksums = target.plan.blank_checksums()};
  std::vector<Block> blocks;
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    append_blocks(blocks, i, target.plan.files[i].layout.size(), target.plan.block_bytes);
  }
  for (const Block& block : blocks) {
    const bool is_copy = target.plan.files[block.file].layout.role == FileRole::kCopy;
    const bool is_there = block.offset < target.existing[block.file].info.size;
    survey.blocks.push_back({.block = block, .is_due = is_copy || is_there || block.number == 0});
  }
  return survey;
}

void run_survey(FileSystem& fs, const Target& target, Survey& survey, const Controls& controls,
                const Tuning& tuning, const std::function<void(const BlockSurvey&)>& on_block) {
  Job job{.start = {"comparing"}, .threads = tuning.threads};
  std::vector<BlockSurvey*> due;
  for (BlockSurvey& each : survey.blocks) {
    if (!each.is_due) continue;
    due.push_back(&each);
    job.start.total_bytes += each.block.bytes;
  }
  job.tasks = due.size();
  SharedOperands shared(target.plan.block_bytes);
  job.make_worker = [&]() -> Worker {
    return [&, maker = std::make_shared<BlockMaker>(fs, target, shared)](std::size_t task,
                                                                         Meter& meter) {
      const Block& block = due[task]->block;
      FileChecksums& file = survey.checksums.files[block.file];
      file.blocks[block.number] = digest_block(
          file.layout, block.offset, maker->make(*due[task], target.existing[block.file]));
      meter.advance(block.bytes);
      if (on_block) on_block(*due[task]);
    };
  };
  run_job(job, controls);
}

}  // namespace checkpoint
