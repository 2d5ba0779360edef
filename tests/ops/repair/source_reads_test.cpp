// How much of the download a repair reads, and that reading so little lets no wrong byte in.
#include "checkpoint/verify.h"
#include "fixtures/generator.h"
#include "ops/convert/convert.h"
#include "ops/repair/repair.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/folders.h"
#include "support/reports.h"
#include "support/tool.h"
#include "support/watched_file_system.h"

namespace checkpoint::test {
namespace {

// The embedding is most of the model, and spans many blocks.
struct LargeEmbedding {
  LargeEmbedding() {
    fixtures::generate("llama", source, {.patch = R"({"config": {"vocab_size": 60000}})"});
    REQUIRE(convert(real_file_system(), {.source = source, .output = folder},
                    {{}, {.block_bytes = kBlock}})
                .report.ok());
    whole = read_bytes(shard);
  }

  Report mend() {
    weight_bytes_read = 0;
    WatchedFileSystem watched(real_file_system(), [&](const Call& call) {
      if (call.operation == Operation::kRead && call.path == weights &&
          call.caching == Caching::kDirect)
        weight_bytes_read += call.bytes;
    });
    return repair(watched, {.directory = folder, .source = source}).report;
  }

  // Flips a bit in the download, in the byte that converts to byte `offset` of the shard.
  void damage_source_of(std::uint64_t offset) const {
    flip_bit(weights, read_bytes(weights).find(whole.substr(offset, 64)));
  }

  static constexpr std::uint64_t kBlock = 64 << 10;
  static constexpr std::uint64_t kEarly = 20 * kBlock + 100;
  static constexpr std::uint64_t kLate = 40 * kBlock + 100;
  TempDir work;
  Path source = work / "source";
  Path weights = source / "model.safetensors";
  Path folder = work / "ftw";
  Path shard = folder / "freetoken-00000.ftw";
  std::string whole;
  std::uint64_t weight_bytes_read = 0;
};

}  // namespace

TEST_CASE_METHOD(LargeEmbedding,
                 "with checksums, a repair reads a sample and the blocks that it writes") {
  REQUIRE(mend().findings.empty());
  const std::uint64_t sample = weight_bytes_read;
  CHECK(sample > 0);
  CHECK(sample < whole.size() / 10);

  flip_bit(shard, kEarly);
  flip_bit(shard, kLate);
  REQUIRE(mend().findings.empty());
  CHECK((read_bytes(shard) == whole));
  // Three blocks are read: both damaged ones, and the first of them once more before the plan is
  // made. Each read may take one extra page for alignment.
  CHECK(weight_bytes_read <= sample + 3 * (kBlock + kPageBytes));
}

TEST_CASE_METHOD(LargeEmbedding, "the sample refuses another revision, though nothing is damaged") {
  std::filesystem::remove_all(source);
  fixtures::generate("llama", source, {.patch = R"({"config": {"vocab_size": 60000}})", .seed = 1});
  std::filesystem::remove(folder / "tokenizer.json");
  CHECK(codes_of(mend()) == "repair.other_model");
  CHECK_FALSE(std::filesystem::exists(folder / "tokenizer.json"));
}

TEST_CASE_METHOD(LargeEmbedding,
                 "damage in the download is never written, wherever the sample falls") {
  flip_bit(shard, kEarly);
  flip_bit(shard, kLate + 1000);
  const std::string damaged = read_bytes(shard);
  SECTION("in the first wrong block, before anything is changed") {
    damage_source_of(kEarly);
    CHECK(codes_of(mend()) == "repair.other_model");
    CHECK((read_bytes(shard) == damaged));
  }
  SECTION("in a later one, which is left as it is") {
    damage_source_of(kLate);
    CHECK(codes_of(mend()) == "repair.other_model");
    CHECK((read_bytes(shard).substr(kLate) == damaged.substr(kLate)));
  }
  SECTION("in a block that is not needed, where it does no harm") {
    damage_source_of(30 * kBlock + 100);
    CHECK(mend().findings.empty());
    CHECK((read_bytes(shard) == whole));
  }
}

TEST_CASE_METHOD(LargeEmbedding,
                 "where only the download differs from the checksums, the fix is no repair") {
  damage_source_of(kLate);
  const Report report = verify({.path = folder, .depth = Depth::kContent, .source = source}).report;
  const Finding finding = finding_of(report, "content.differs_from_source");
  CHECK_FALSE(contains(finding.fix, "--repair"));
  CHECK(contains(finding.fix, "ft-verify " + source.string()));
}

}  // namespace checkpoint::test
