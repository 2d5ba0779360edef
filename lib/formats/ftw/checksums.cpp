#include "formats/ftw/checksums.h"

#include <algorithm>
#include <set>
#include <utility>

#include "io/files.h"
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

bool has_grounds(const FileLayout& layout, const Region& region) {
  return region.kind == RegionKind::kTensor || layout.role == FileRole::kCopy;
}

void FileChecksums::set_grounds(Grounds value) { grounds.assign(layout.regions.size(), value); }

const FileChecksums* Checksums::find(std::string_view name) const {
  const auto found = positions.find(name);
  return found == positions.end() ? nullptr : &files[found->second];
}

std::optional<Grounds> FileChecksums::weakest_grounds() const {
  std::optional<Grounds> weakest;
  for (std::size_t i = 0; i < grounds.size(); ++i) {
    if (has_grounds(layout, layout.regions[i]))
      weakest = std::min(weakest.value_or(Grounds::kHub), grounds[i]);
  }
  return weakest;
}

std::optional<Grounds> Checksums::weakest_grounds() const {
  std::optional<Grounds> weakest;
  for (const FileChecksums& file : files) {
    const std::optional<Grounds> grounds = file.weakest_grounds();
    if (grounds && (file.layout.role != FileRole::kCopy || grounds == Grounds::kSealed))
      weakest = std::min(weakest.value_or(Grounds::kHub), *grounds);
  }
  const bool is_overstated = weakest == Grounds::kHub && !(provenance.changed_sources.empty() &&
                                                           provenance.accepted_files.empty());
  return is_overstated ? Grounds::kDownload : weakest;
}

FileChecksums& Checksums::add(FileChecksums file) {
  positions.emplace(file.layout.name, files.size());
  return files.emplace_back(std::move(file));
}

void Checksums::remove(const std::string& name) {
  positions.clear();
  for (FileChecksums& file : std::exchange(files, {})) {
    if (file.layout.name != name) add(std::move(file));
  }
}

const FileChecksums* Checksums::find_shard(std::string_view name) const {
  const FileChecksums* file = find(name);
  return file != nullptr ? file : find(base_name(name));
}

FileChecksums& Checksums::add_blank(FileLayout layout) {
  FileChecksums& file = add({std::move(layout)});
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
  std::set<std::string_view> recorded;
  for (const FileChecksums& file : files) {
    for (const Region& region : file.layout.regions) recorded.insert(region.name);
  }
  for (const FtwTensor& tensor : index.tensors) {
    if (recorded.contains(tensor.name)) tensor_types.emplace(tensor.name, tensor.dtype);
  }
  add({std::move(layout), digest_text(index_text, block_bytes)});
}

void Checksums::sort_shards(const FtwIndex& index) {
  std::vector<std::size_t> places;
  std::vector<FileChecksums> shards;
  std::set<const FileChecksums*> seen;
  for (const FtwShard& shard : index.shards) {
    const FileChecksums* file = find_shard(shard.file);
    if (file == nullptr || !seen.insert(file).second) continue;
    places.push_back(static_cast<std::size_t>(file - files.data()));
    shards.push_back(*file);
  }
  std::ranges::sort(places);
  for (std::size_t i = 0; i < places.size(); ++i) {
    positions[shards[i].layout.name] = places[i];
    files[places[i]] = std::move(shards[i]);
  }
}

bool matches(const FileChecksums& stored, std::uint64_t block_bytes, std::string_view content) {
  return digest_text(content, block_bytes) == stored.blocks;
}

bool has_content(ReadOnlyFileSystem& fs, const Path& path, const FileChecksums& stored,
                 std::uint64_t block_bytes) {
  const FileInfo info = fs.info(path, Links::kFollow);
  return info.is_file() && info.size == stored.layout.size() &&
         hash_file(fs, path, stored.layout, block_bytes).blocks == stored.blocks;
}

FileChecksums hash_file(ReadOnlyFileSystem& fs, const Path& path, FileLayout layout,
                        std::uint64_t block_bytes) {
  FileChecksums file{std::move(layout)};
  FileReader reader(fs, path);
  const std::uint64_t size = file.layout.size();
  for (std::uint64_t offset = 0; offset < size; offset += block_bytes) {
    const std::string block = reader.read_text(offset, std::min(block_bytes, size - offset));
    file.blocks.push_back(digest_block(file.layout, offset, bytes_of(block)));
  }
  return file;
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
