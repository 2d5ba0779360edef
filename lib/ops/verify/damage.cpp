#include "ops/verify/damage.h"

namespace checkpoint {

std::vector<Damage> find_damage(ReadOnlyFileSystem& fs, const Path& folder,
                                const std::vector<CheckedFile>& files, std::uint64_t block_bytes,
                                const BlockObserver& observer, const Controls& controls) {
  std::vector<Block> blocks;
  for (std::size_t i = 0; i < files.size(); ++i)
    append_blocks(blocks, i, files[i].stored->layout.size(), block_bytes);

  std::vector<std::vector<Segment>> failed(blocks.size());
  for_each_block({.block_bytes = block_bytes}, {"checking", blocks}, controls,
                 [&](std::size_t place, BlockBuffers& buffers) {
                   const Block& block = blocks[place];
                   const FileChecksums& stored = *files[block.file].stored;
                   const std::string& name = files[block.file].name;
                   const Bytes bytes = buffers.read(fs, folder / name, block, block.bytes);
                   const BlockDigests found = digest_block(stored.layout, block.offset, bytes);
                   observer(name, block.offset, bytes);
                   const std::vector<Segment> segments =
                       segments_of(stored.layout, block.offset, block.bytes);
                   for (std::size_t i = 0; i < segments.size(); ++i) {
                     if (found[i] != stored.blocks[block.number][i])
                       failed[place].push_back(segments[i]);
                   }
                 });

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
