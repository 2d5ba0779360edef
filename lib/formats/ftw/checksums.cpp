#include "formats/ftw/checksums.h"

#include <algorithm>

#include "io/listing.h"

namespace checkpoint {
namespace {

std::vector<BlockDigests> digest_text(std::string_view text, std::uint64_t block_bytes) {
  std::vector<BlockDigests> blocks;
  for (std::uint64_t offset = 0; offset < text.size(); offset += block_bytes) {
    blocks.push_back({digest_of(bytes_of(text.substr(offset, block_bytes)))});
  }
  return blocks;
}

}  // namespace

const FileChecksums* Checksums::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      files, [&](const FileChecksums& file) { return file.layout.name == name; });
  return found == files.end() ? nullptr : &*found;
}

const FileChecksums* Checksums::find_shard(std::string_view name) const {
  const FileChecksums* file = find(name);
  return file != nullptr ? file : find(base_name(name));
}

FileChecksums& Checksums::add_blank(FileLayout layout) {
  FileChecksums& file = files.emplace_back(FileChecksums{std::move(layout)});
  for (std::uint64_t offset = 0; offset < file.layout.size(); offset += block_bytes) {
    file.blocks.emplace_back(segments_of(file.layout, offset, block_bytes).size());
  }
  return file;
}

void Checksums::add_index(std::string_view index_text) {
  FileLayout layout{std::string(kIndexName), FileRole::kIndex};
  layout.append(RegionKind::kContent, "", index_text.size());
  const FtwIndex index = parse_index(Json::parse(index_text, layout.name));
  provenance = index.provenance;
  for (const FtwTensor& tensor : index.tensors) tensor_types.emplace(tensor.name, tensor.dtype);
  files.push_back({std::move(layout), digest_text(index_text, block_bytes)});
}

bool matches(const FileChecksums& stored, std::uint64_t block_bytes, std::string_view content) {
  return digest_text(content, block_bytes) == stored.blocks;
}

BlockDigests digest_block(const FileLayout& layout, std::uint64_t offset, Bytes block) {
  BlockDigests digests;
  for (const Segment& segment : segments_of(layout, offset, block.size())) {
    digests.push_back(digest_of(block.subspan(segment.offset - offset, segment.bytes)));
  }
  return digests;
}

void BlockDigester::add(Bytes next) {
  while (!next.empty()) {
    const Segment& segment = segments_.at(digests_.size());
    const std::uint64_t left = segment.offset + segment.bytes - position_;
    const Bytes part = next.first(std::min(left, next.size()));
    stream_.add(part);
    if (part.size() == left) digests_.push_back(stream_.take());
    position_ += part.size();
    next = next.subspan(part.size());
  }
}

}  // namespace checkpoint
