// What each byte of a file is, so that a damaged one can be put down to its tensor.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/ftw/index.h"

namespace checkpoint {

enum class FileRole { kShard, kTable, kCopy, kIndex };
enum class RegionKind { kTensor, kPadding, kHeader, kContent };

std::string_view role_name(FileRole role);

struct Region {
  RegionKind kind = RegionKind::kContent;
  std::string name;  // of the tensor, or of the one that padding follows
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + bytes; }
  bool operator==(const Region&) const = default;
};

struct FileLayout {
  std::string name;
  FileRole role = FileRole::kCopy;
  std::vector<Region> regions;  // they tile the file, and none is empty

  [[nodiscard]] std::uint64_t size() const { return regions.empty() ? 0 : regions.back().end(); }
  // Passes over an empty region, and says whether it added one.
  bool append(RegionKind kind, std::string region_name, std::uint64_t bytes);
  bool operator==(const FileLayout&) const = default;
};

// The part of one region that lies within a range of the file.
struct Segment {
  std::size_t region = 0;
  std::uint64_t offset = 0;  // in the file
  std::uint64_t bytes = 0;
};

std::vector<Segment> segments_of(const FileLayout& layout, std::uint64_t offset,
                                 std::uint64_t bytes);

// Joins `next` to `segment` if it follows it directly, in the same region.
bool extend(Segment& segment, const Segment& next);

// One for each shard of an index whose tensors do not overlap. All else counts as padding.
std::vector<FileLayout> shard_layouts(const FtwIndex& index);

// "tensor X", "the padding after X", "the header"
std::string describe(const Region& region);
// "<file>, bytes 0-4095: tensor X"
std::string describe(const FileLayout& layout, const Segment& segment);

}  // namespace checkpoint
