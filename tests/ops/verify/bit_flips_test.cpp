

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "checkpoint/verify.h"
#include "support/catch.h"
#include "support/mishaps.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

using nlohmann::json;

struct ByteRange {
  std::string file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::string description;
};

struct Flip {
  ByteRange range;
  std::uint64_t offset = 0;
  unsigned bit = 0;

  void toggle(const Path& folder) const { flip_bit(folder / range.file, offset, bit); }
};

// Lists the tensors and padding of each shard, reading the index without the library's parser.
void add_shard_ranges(const Path& folder, std::vector<ByteRange>& byte_ranges) {
  const json index = json::parse(read_bytes(folder / "freetoken_weight.json"));
  for (const json& tensor : index["tensors"]) {
    const std::string name = tensor["name"];
    const std::uint64_t start = tensor["global_off"];
    const std::uint64_t end = start + tensor["nbytes"].get<std::uint64_t>();
    for (const json& shard : index["shards"]) {
      const std::uint64_t first = shard["global_off"];
      const std::uint64_t last = first + shard["nbytes"].get<std::uint64_t>();
      if (start >= last || end <= first) continue;
      const std::uint64_t from = std::max(start, first);
      byte_ranges.push_back(
          {shard["file"], from - first, std::min(end, last) - from, "tensor " + name});
      if (end < last && end % 4096 != 0)
        byte_ranges.push_back(
            {shard["file"], end - first, 4096 - end % 4096, "the padding after " + name});
    }
  }
}

void add_table_ranges(const Path& folder, const std::string& file,
                      std::vector<ByteRange>& byte_ranges) {
  const std::string content = read_bytes(folder / file);
  std::uint64_t length = 0;
  content.copy(reinterpret_cast<char*>(&length), sizeof length);
  byte_ranges.push_back({file, 0, 8 + length, "the header"});
  const json header = json::parse(content.substr(8, length));
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    const std::array<std::uint64_t, 2> span = item.value()["data_offsets"];
    byte_ranges.push_back({file, 8 + length + span[0], span[1] - span[0], "tensor " + item.key()});
  }
}

bool names_range(const std::string& detail, const ByteRange& range, std::uint64_t offset) {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  char dash = 0;
  const std::string start = range.file + ", bytes ";
  if (!detail.starts_with(start) || !detail.ends_with(": " + range.description)) return false;
  std::istringstream(detail.substr(start.size())) >> from >> dash >> to;
  return from <= offset && offset <= to;
}

}  // namespace

TEST_CASE("each of 1,000 flipped bits is caught and traced to its tensor, padding or header") {
  const TempDir work;
  const Converted directory("qwen4-nvfp4", work / "ftw");
  std::vector<ByteRange> byte_ranges;
  add_shard_ranges(directory.folder, byte_ranges);
  for (int file = 0; file < 10; ++file)
    add_table_ranges(directory.folder, ple_file(file), byte_ranges);
  add_table_ranges(directory.folder, "mtp/model.safetensors", byte_ranges);
  std::uint64_t covered = 0;
  for (const ByteRange& range : byte_ranges) covered += range.bytes;
  for (const auto& [name, content] : snapshot_of(directory.folder)) {
    if (name.ends_with(".ftw") || name.ends_with(".safetensors"))
      covered -= std::filesystem::file_size(directory / name);
  }
  REQUIRE(covered == 0);

  std::mt19937_64 random(4);
  // Flip ten bits at a time, each in a different range. Choose by range and not by byte, or the
  // small ranges would hardly ever be hit.
  constexpr std::size_t kAtOnce = 10;
  for (int round = 0; round < 100; ++round) {
    std::vector<Flip> flips;
    for (std::size_t i = 0; i < kAtOnce; ++i) {
      std::swap(byte_ranges[i], byte_ranges[i + random() % (byte_ranges.size() - i)]);
      const ByteRange& range = byte_ranges[i];
      const std::uint64_t place = i == 0 ? range.bytes - 1 : random() % range.bytes;
      flips.push_back(
          {range, range.offset + (i == 1 ? 0 : place), static_cast<unsigned>(random() % 8)});
    }
    for (const Flip& flip : flips) flip.toggle(directory.folder);
    const Report report = verify({.path = directory.folder, .depth = Depth::kContent}).report;
    for (const Flip& flip : flips) flip.toggle(directory.folder);
    CAPTURE(text_of(report));
    const std::vector<std::string> details = finding_of(report, "content.damaged").details;
    REQUIRE(details.size() == kAtOnce + 1);
    for (const Flip& flip : flips) {
      CAPTURE(flip.range.file, flip.offset, flip.range.description);
      REQUIRE(std::ranges::any_of(details, [&](const std::string& detail) {
        return names_range(detail, flip.range, flip.offset);
      }));
    }
  }
}

}  // namespace checkpoint::test
