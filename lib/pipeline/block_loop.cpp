#include "pipeline/block_loop.h"

#include <algorithm>
#include <set>

namespace checkpoint {

Bytes BlockBuffers::gather(const Block& block, const SliceVisitor& visit) {
  if (!gatherer_) gatherer_.emplace(plan_, shared_, ahead_);
  return gatherer_->gather(block, visit);
}

MutableBytes BlockBuffers::keep(Bytes bytes) {
  if (!kept_) kept_.emplace(plan_.block_bytes);
  std::ranges::copy(bytes, kept_->bytes().begin());
  return kept_->bytes().first(bytes.size());
}

MutableBytes BlockBuffers::read(ReadOnlyFileSystem& fs, const Path& path, const Block& block,
                                std::size_t present) {
  if (!found_) found_.emplace(plan_.block_bytes + kPageBytes);
  const std::uint64_t skip = block.offset % kPageBytes;
  const MutableBytes pages = found_->bytes().first(round_up(skip + present, kPageBytes));
  FileReader(fs, path, Caching::kDirect).read(block.offset - skip, pages, skip + present);
  const MutableBytes bytes = found_->bytes().subspan(skip, block.bytes);
  std::ranges::fill(bytes.subspan(present), std::byte{0});
  return bytes;
}

void for_each_block(const Plan& plan, const BlockLoop& loop, const Context& context,
                    const std::function<void(std::size_t place, BlockBuffers& buffers)>& work) {
  Job job{.start = {loop.activity, loop.resumed_bytes, loop.resumed_bytes},
          .tasks = loop.blocks.size(),
          .threads = context.tuning.threads};
  for (const Block& block : loop.blocks) job.start.total_bytes += block.bytes;
  SharedOperands shared(plan.block_bytes);
  job.make_worker = [&]() -> Worker {
    return [&, buffers = std::make_shared<BlockBuffers>(plan, shared)](std::size_t place,
                                                                       Meter& meter) {
      work(place, *buffers);
      meter.advance(loop.blocks[place].bytes);
    };
  };
  run_job(job, context);
}

bool holds_planned_blocks(ReadOnlyFileSystem& fs, const std::function<Path(std::size_t)>& path_of,
                          const Plan& plan, std::span<const Block> blocks, const Context& context) {
  const bool is_remote = plan.has_remote_source();
  std::atomic<bool> same = true;
  for_each_block(plan, {"comparing", blocks}, context,
                 [&](std::size_t place, BlockBuffers& buffers) {
                   const Block& block = blocks[place];
                   if (!same) return;
                   const Bytes found = buffers.read(fs, path_of(block.file), block, block.bytes);
                   const auto is_same = [&] { return same_bytes(found, buffers.gather(block)); };
                   if (!read_until_confirmed(is_remote, is_same)) same = false;
                 });
  return same;
}

bool holds_logged_blocks(ReadOnlyFileSystem& fs, const Path& folder, const Plan& plan,
                         const std::vector<DoneBlock>& logged, const Context& context) {
  const auto path_of = [&](std::size_t file) { return folder / plan.files[file].layout.name; };
  std::set<std::pair<std::size_t, std::size_t>> done;
  for (const DoneBlock& block : logged) done.emplace(block.file, block.number);
  std::vector<Block> blocks;
  for (std::size_t file = 0; file < plan.files.size(); ++file) {
    const std::uint64_t size = plan.files[file].layout.size();
    if (fs.info(path_of(file), Links::kKeep).size == size)
      append_blocks(blocks, file, size, plan.block_bytes);
  }
  std::erase_if(blocks, [&](const Block& block) {
    return !done.contains({block.file, block.number});
  });
  return holds_planned_blocks(fs, path_of, plan, blocks, context);
}

bool holds_planned_bytes(ReadOnlyFileSystem& fs, const Path& path, const Plan& plan,
                         std::size_t file, const Context& context) {
  const FileInfo existing = fs.info(path, Links::kKeep);
  if (!existing.is_file() || existing.size != plan.files[file].layout.size()) return false;
  std::vector<Block> blocks;
  append_blocks(blocks, file, existing.size, plan.block_bytes);
  return holds_planned_blocks(
      fs, [&](std::size_t /*file*/) { return path; }, plan, blocks, context);
}

}  // namespace checkpoint
