// Models of random geometry, split and converted in random ways. A failure names its seed.
#include <fmt/format.h>

#include "fixtures/generator.h"
#include "ops/convert/convert.h"
#include "ops/repair/repair.h"
#include "ops/verify/verify.h"
#include "support/catch.h"
#include "support/dice.h"
#include "support/edits.h"
#include "support/manifest.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

struct RandomModel {
  std::string fixture;
  std::string config;  // a JSON merge patch for the fixture's config
};

RandomModel random_model(std::uint64_t seed, Dice& dice) {
  constexpr const char* kFixtures[] = {"llama",      "qwen3-moe", "gpt-oss",
                                       "qwen4-bf16", "qwen4-ct",  "qwen4-nvfp4"};
  const std::string fixture = kFixtures[seed % std::size(kFixtures)];
  std::string text = R"("num_experts_per_tok": 1)";
  const auto draw = [&](std::string_view key, std::uint64_t most, std::uint64_t unit = 1) {
    text += fmt::format(R"(, "{}": {})", key, dice.between(1, most) * unit);
  };
  draw("vocab_size", 300);
  draw("hidden_size", 3, 32);
  draw("num_hidden_layers", 3);
  draw("head_dim", 2, 64);
  text += fmt::format(R"(, "num_attention_heads": {})", 2 << dice.between(0, 2));
  draw("intermediate_size", 4, 32);
  if (fixture != "llama") draw(fixture == "gpt-oss" ? "num_local_experts" : "num_experts", 6);
  draw("moe_intermediate_size", 4, 16);
  if (!fixture.starts_with("qwen4")) return {fixture, "{" + text + "}"};
  draw("ngram_vocab_size_base", 10, 37);
  draw("ple_embed_dim", 5, 32);
  draw("hc_lowrank", 20);
  text += fmt::format(R"(, "split_ngram_parts": {})", 1 << dice.between(0, 6));
  return {fixture, R"({"vision_config": null, "text_config": {)" + text + "}}"};
}

void generate(const RandomModel& model, const std::string& files, std::uint64_t seed,
              const Path& folder) {
  fixtures::generate(
      model.fixture, folder,
      {fmt::format(R"({{"files": "{}", "config": {}}})", files, model.config), seed});
}

// A tensor that has the same name, shape and size in both folders must have the same bytes. Both
// are read with the tests' own readers, not the library's.
void check_against_download(const Path& source, const Path& out) {
  const RawTensors download = load_download(source);
  std::size_t compared = 0;
  for (const auto& [name, tensor] : load_ftw(out)) {
    auto original = download.find(name);
    if (original == download.end() && name.starts_with("model.")) {
      original = download.find("model.language_model." + name.substr(6));
    }
    if (original == download.end() || original->second.shape != tensor.shape ||
        original->second.data.size() != tensor.data.size()) {
      continue;
    }
    CAPTURE(name);
    CHECK(sha256_of(tensor.data) == sha256_of(original->second.data));
    ++compared;
  }
  CHECK(compared >= 4);
}

void check_a_flip_is_found_and_mended(const Path& source, const Path& out, Dice& dice) {
  const Snapshot whole = snapshot_of(out);
  const Path shard = out / "freetoken-00000.ftw";
  flip_bit(shard, dice.between(0, std::filesystem::file_size(shard) - 1));
  CHECK(codes_of(verify({.path = out, .depth = Depth::kContent}).report) == "content.damaged");
  CHECK(codes_of(repair({.directory = out, .source = source}).report).empty());
  CHECK(snapshot_of(out) == whole);
}

}  // namespace

TEST_CASE("neither the split of the files nor that of the shards and blocks changes a tensor") {
  const std::uint64_t seed = GENERATE(range(std::uint64_t{0}, std::uint64_t{24}));
  Dice dice(seed);
  const RandomModel model = random_model(seed, dice);
  const std::string layouts[] = {"by-role", "subfolder",
                                 fmt::format("numbered:{}", dice.between(1, 25))};
  const std::string& files = layouts[dice.between(0, 2)];
  const TempDir work;
  const ConvertOptions options{.source = work / "source",
                               .output = work / "out",
                               .shard_bytes = dice.between(5, 120) * kPageBytes,
                               .table_mode = static_cast<TableMode>(dice.between(0, 1))};
  const Tuning tuning{.block_bytes = dice.between(1, 20) * kPageBytes,
                      .threads = dice.between(1, 8)};
  CAPTURE(seed, model.fixture, model.config, files, options.shard_bytes, tuning.block_bytes);
  generate(model, files, seed, options.source);
  generate(model, "single", seed, work / "plain-source");

  const ConvertResult result = convert(real_file_system(), options, {{}, tuning});
  const Report verified = verify({options.output, Depth::kContent, options.source}).report;
  CAPTURE(text_of(result.report), text_of(verified));
  REQUIRE(result.report.ok());
  CHECK(verified.ok());
  CHECK(status_of(verified, "checksums") == "passed");
  CHECK(status_of(verified, "source") == "passed");
  for (const PlannedFile& file : result.plan->files) {
    CHECK(std::filesystem::file_size(work / "out" / file.name) == file.bytes);
    if (file.role == "shard") CHECK(file.bytes <= options.shard_bytes);
  }

  REQUIRE(convert({.source = work / "plain-source", .output = work / "plain"}).report.ok());
  CHECK(differences(manifest_of(work / "plain"), manifest_of(options.output)).empty());
  check_against_download(work / "plain-source", options.output);
  check_a_flip_is_found_and_mended(options.source, options.output, dice);
}

}  // namespace checkpoint::test
