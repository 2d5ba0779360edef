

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

struct Stretch {
  std::string file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::string blame;
};

struct Flip {
  Stretch stretch;
  std::uint64_t offset = 0;
  unsigned bit = 0;

  void toggle(const Path& folder) const { flip_bit(folder / stretch.file, offset, bit); }
};

// From the index, with a reader other than the library's.
void add_shard_stretches(const Path& folder, std::vector<Stretch>& stretches) {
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
      stretches.push_back(
          {shard["file"], from - first, std::min(end, last) - from, "tensor " + name});
      if (end < last && end % 4096 != 0)
        stretches.push_back(
            {shard["file"], end - first, 4096 - end % 4096, "the padding after " + name});
    }
  }
}

void add_table_stretches(const Path& folder, const std::string& file,
                         std::vector<Stretch>& stretches) {
  const std::string content = read_bytes(folder / file);
  std::uint64_t length = 0;
  content.copy(reinterpret_cast<char*>(&length), sizeof length);
  stretches.push_back({file, 0, 8 + length, "the header"});
  const json header = json::parse(content.substr(8, length));
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    const std::array<std::uint64_t, 2> span = item.value()["data_offsets"];
    stretches.push_back({file, 8 + length + span[0], span[1] - span[0], "tensor " + item.key()});
  }
}

bool blames(const std::string& detail, const Stretch& stretch, std::uint64_t offset) {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  char dash = 0;
  const std::string start = stretch.file + ", bytes ";
  if (!detail.starts_with(start) || !detail.ends_with(": " + stretch.blame)) return false;
  std::istringstream(detail.substr(start.size())) >> from >> dash >> to;
  return from <= offset && offset <= to;
}

}  // namespace

TEST_CASE("each of 1,000 flipped bits is caught and put down to its tensor, padding or header") {
  const TempDir work;
  const Converted directory("qwen4-nvfp4", work / "ftw");
  std::vector<Stretch> stretches;
  add_shard_stretches(directory.folder, stretches);
  for (int file = 0; file < 10; ++file)
    add_table_stretches(directory.folder, ple_file(file), stretches);
  std::uint64_t covered = 0;
  for (const Stretch& stretch : stretches) covered += stretch.bytes;
  for (const auto& [name, content] : snapshot_of(directory.folder)) {
    if (name.ends_with(".ftw") || name.ends_with(".safetensors"))
      covered -= std::filesystem::file_size(directory / name);
  }
  REQUIRE(covered == 0);

  std::mt19937_64 random(4);
  // Ten at a time, each in a stretch of its own: by bytes, small ones would hardly ever be hit.
  constexpr std::size_t kAtOnce = 10;
  for (int round = 0; round < 100; ++round) {
    std::vector<Flip> flips;
    for (std::size_t i = 0; i < kAtOnce; ++i) {
      std::swap(stretches[i], stretches[i + random() % (stretches.size() - i)]);
      const Stretch& stretch = stretches[i];
      const std::uint64_t place = i == 0 ? stretch.bytes - 1 : random() % stretch.bytes;
      flips.push_back(
          {stretch, stretch.offset + (i == 1 ? 0 : place), static_cast<unsigned>(random() % 8)});
    }
    for (const Flip& flip : flips) flip.toggle(directory.folder);
    const Report report = verify({.path = directory.folder, .depth = Depth::kContent}).report;
    for (const Flip& flip : flips) flip.toggle(directory.folder);
    CAPTURE(text_of(report));
    const std::vector<std::string> details = finding_of(report, "content.damaged").details;
    REQUIRE(details.size() == kAtOnce + 1);
    for (const Flip& flip : flips) {
      CAPTURE(flip.stretch.file, flip.offset, flip.stretch.blame);
      REQUIRE(std::ranges::any_of(details, [&](const std::string& detail) {
        return blames(detail, flip.stretch, flip.offset);
      }));
    }
  }
}

}  // namespace checkpoint::test
