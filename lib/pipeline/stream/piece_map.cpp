#include "pipeline/stream/piece_map.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace checkpoint {

PieceMap::PieceMap(const Plan& plan, const std::set<FileId>& candidates,
                   const std::set<FileId>& also_read)
    : piece_bytes_(plan.block_bytes / kPiecesPerBlock), first_(plan.sources.size(), kNotStreamed) {
  const std::set<FileId> used = sources_of(plan.files);
  for (const FileId file : also_read) {
    if (candidates.contains(file) && !used.contains(file)) start_stream_of(plan, file);
  }
  DigestStream digest;
  for (std::size_t file = 0; file < plan.files.size(); ++file) {
    std::vector<Block> blocks;
    append_blocks(blocks, file, plan.files[file].layout.size(), plan.block_bytes);
    needs_.emplace_back();
    holds_.emplace_back();
    for (const Block& block : blocks) {
      std::set<std::size_t> pieces;
      std::set<std::size_t> held;
      for (const auto& [range, lead] : source_ranges(plan, block)) {
        const auto& [source, offset, bytes] = range;
        if (!candidates.contains(source)) continue;
        if (!is_streamed(source)) start_stream_of(plan, source);
        const std::array<std::uint64_t, 5> facts = {file, block.number, source, offset, bytes};
        digest.add(std::as_bytes(std::span(facts)));
        const std::size_t first = piece_at(source, offset);
        const std::size_t last = piece_at(source, offset + bytes - 1);
        // An operand that small is never shared, so its lead is not read.
        const bool is_scrap = bytes - lead <= kMostScrapBytes && first == last;
        if (is_scrap) scraps_.emplace(first, SourceRange{source, offset + lead, bytes - lead});
        for (std::size_t piece = first; piece <= last; ++piece) {
          pieces.insert(piece);
          if (!is_scrap) held.insert(piece);
        }
      }
      needs_.back().emplace_back(pieces.begin(), pieces.end());
      holds_.back().emplace_back(held.begin(), held.end());
    }
  }
  for (const FileId file : order_) {
    // A version that is the hash is in the plan's identity already.
    const SourceFile& source = plan.sources[file];
    if (source.hash() != source.version()) digest.add(bytes_of(source.hash()));
  }
  identity_ = to_hex(digest.take());
}

std::vector<SourceRange> PieceMap::scraps_in(std::size_t piece) const {
  std::vector<SourceRange> ranges;
  for (auto [next, end] = scraps_.equal_range(piece); next != end; ++next)
    ranges.push_back(next->second);
  return ranges;
}

void PieceMap::start_stream_of(const Plan& plan, FileId file) {
  order_.push_back(file);
  first_[file] = files_.size();
  files_.insert(files_.end(), divide_up(plan.sources[file].info().size, piece_bytes_), file);
}

}  // namespace checkpoint
