#include "ops/verify/damage.h"

#include "pipeline/gatherer.h"
#include "pipeline/workers.h"

namespace checkpoint {

std::vector<Damage> find_damage(FileSystem& fs, const std::vector<CheckedFile>& files,
                                std::uint64_t block_bytes, const Controls& controls) {
  std::vector<Block> blocks;
  Job job{.start = {"checking"}};
  for (std::size_t i = 0; i < files.size(); ++i) {
    append_blocks(blocks, i, files[i].stored->layout.size(), block_bytes);
    job.start.total_bytes += files[i].stored->layout.size();
  }
  std::vector<std::vector<Segment>> failed(blocks.size());
  job.tasks = blocks.size();
  job.make_worker = [&]() -> Worker {
    return [&, buffer = std::make_shared<AlignedBuffer>(block_bytes)](std::size_t task,
                                                                      Meter& meter) {
      const Block& block = blocks[task];
      const FileChecksums& stored = *files[block.file].stored;
      OpenFile(fs, files[block.file].path, Access::kRead, Caching::kDirect)
          .read(block.offset, buffer->bytes().first(round_up(block.bytes, kPageBytes)),
                block.bytes);
      const BlockDigests found =
          digest_block(stored.layout, block.offset, buffer->bytes().first(block.bytes));
      const std::vector<Segment> segments = segments_of(stored.layout, block.offset, block.bytes);
      for (std::size_t i = 0; i < segments.size(); ++i) {
        if (found[i] != stored.blocks[block.number][i]) failed[task].push_back(segments[i]);
      }
      meter.advance(block.bytes);
    };
  };
  run_job(job, controls);

  std::vector<Damage> damage;
  for (std::size_t task = 0; task < blocks.size(); ++task) {
    for (const Segment& segment : failed[task]) {
      if (damage.empty() || damage.back().file != blocks[task].file ||
          !extend(damage.back().segment, segment)) {
        damage.push_back({blocks[task].file, segment});
      }
    }
  }
  return damage;
}

}  // namespace checkpoint
