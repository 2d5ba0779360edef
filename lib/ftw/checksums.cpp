#include "ftw/checksums.h"

#include <algorithm>

namespace checkpoint {

const FileChecksums* Checksums::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      files, [&](const FileChecksums& file) { return file.layout.name == name; });
  return found == files.end() ? nullptr : &*found;
}

FileChecksums& Checksums::add_blank(FileLayout layout) {
  FileChecksums& file = files.emplace_back(FileChecksums{std::move(layout)});
  for (std::uint64_t offset = 0; offset < file.layout.size(); offset += block_bytes) {
    file.blocks.emplace_back(segments_of(file.layout, offset, block_bytes).size());
  }
  return file;
}

void Checksums::add_text(std::string name, FileRole role, std::string_view content) {
  FileLayout layout{std::move(name), role};
  layout.append(RegionKind::kContent, "", content.size());
  FileChecksums& file = add_blank(std::move(layout));
  for (std::size_t i = 0; i < file.blocks.size(); ++i) {
    file.blocks[i] = {digest_of(bytes_of(content.substr(i * block_bytes, block_bytes)))};
  }
}

bool matches(const FileChecksums& stored, std::uint64_t block_bytes, std::string_view content) {
  Checksums now{block_bytes};
  now.add_text(stored.layout.name, stored.layout.role, content);
  return now.files.front().blocks == stored.blocks;
}

BlockDigests digest_block(const FileLayout& layout, std::uint64_t offset, Bytes block) {
  BlockDigests digests;
  for (const Segment& segment : segments_of(layout, offset, block.size())) {
    digests.push_back(digest_of(block.subspan(segment.offset - offset, segment.bytes)));
  }
  return digests;
}

}  // namespace checkpoint
