// The one loop over blocks, which converting, packing, checking, comparing and repairing all run.
//
// A plan says where each output byte comes from, so any block of an output file can be made without
// the others. The loop hands blocks out in order to a few threads. Each thread does all the work on
// its block (gather from the source or read from the disk, hash, write), so threads pass no data to
// each other and memory is a few blocks for each thread, whatever the model's size.
//
// The layers, from the bottom: RangeReader turns many small reads into few aligned ones; Gatherer
// makes a block from those and applies transforms; this loop adds the threads of
// pipeline/workers.h; Writer adds the output files and the resume log.
//
// A writer keeps three rules, on which recovery after a crash rests:
// - A file has its full size, and a durable name, before any block is written into it.
// - A block is entered in a log only after it has been synced (JournalKeeper).
// - What marks the output as complete, such as the index, is published last.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>

#include "pipeline/gatherer.h"
#include "pipeline/workers.h"

namespace checkpoint {

// Tests make these small, so that a tiny model has many blocks and commits, in a fixed order.
struct Tuning {
  std::uint64_t block_bytes = kDefaultBlockBytes;
  std::size_t threads = kIoThreads;
  std::chrono::milliseconds commit_interval{2000};
};

// One thread's buffers. Each result is page-aligned, and valid until that method is called again.
class BlockBuffers {
 public:
  BlockBuffers(const Plan& plan, SharedOperands& shared) : plan_(plan), shared_(shared) {}

  // The block as the plan's sources give it.
  Bytes gather(const Block& block);
  // The block as it is in the file at `path`, of which only the first `present` bytes are read.
  // The rest is filled with zeros.
  MutableBytes read(ReadOnlyFileSystem& fs, const Path& path, const Block& block,
                    std::size_t present);

 private:
  const Plan& plan_;
  SharedOperands& shared_;
  std::optional<Gatherer> gatherer_;
  std::optional<AlignedBuffer> found_;
};

struct BlockLoop {
  std::string_view activity;  // as progress is labelled
  std::span<const Block> blocks;
  std::size_t threads = kIoThreads;
  std::uint64_t resumed_bytes = 0;  // that progress counts as done from the start
};

// Calls `work` with each block's place in `loop.blocks`, from several threads at once. A caller
// that never gathers needs only `block_bytes` of the plan. Throws as `run_job` does.
void for_each_block(const Plan& plan, const BlockLoop& loop, const Controls& controls,
                    const std::function<void(std::size_t place, BlockBuffers& buffers)>& work);

}  // namespace checkpoint
