#include "checks/evidence.h"

#include "checkpoint/convert.h"
#include "checkpoint/repair.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"
#include "support/workbench.h"

namespace checkpoint::test {

TEST_CASE("what is claimed of the bytes follows from what was compared") {
  using enum Match;
  using Bytes = VerifiedBytes;
  struct Row {
    Matches weights;
    Grounds grounds;
    SmallFile config;
    Bytes claim;
  };
  const SmallFile intact{.matches = {kSame}};
  const Row rows[] = {
      {{}, Grounds::kHub, intact, Bytes::kNone},
      {{kSame}, Grounds::kDownload, intact, Bytes::kAll},
      {{kNotCompared, kSame}, Grounds::kDownload, intact, Bytes::kAll},
      {{kSame, kDiffers}, Grounds::kHub, intact, Bytes::kNone},
      {{kSame, kSame, kDiffers}, Grounds::kHub, intact, Bytes::kNone},
      {{kSame}, Grounds::kSealed, intact, Bytes::kSealed},
      {{kSame, kSame}, Grounds::kSealed, intact, Bytes::kAll},
      {{kSame}, Grounds::kHub, {}, Bytes::kWeights},
      {{kSame}, Grounds::kHub, {.matches = {kSame, kDiffers}}, Bytes::kWeights},
      {{kSame}, Grounds::kHub, {SmallFile::Presence::kAdded, {kSame}}, Bytes::kWeights},
      {{kSame}, Grounds::kSealed, {}, Bytes::kNone}};
  for (const Row& row : rows) {
    CAPTURE(&row - rows);
    CHECK(verified_bytes({row.weights, {{"config.json", row.config}}, row.grounds}) == row.claim);
  }
}

TEST_CASE("the library refuses to ask of an inference that its depth leaves out") {
  const Depth depth = GENERATE(Depth::kQuick, Depth::kContent);
  const std::string path = fixture_ftw("llama");
  for (const VerifyOptions& options :
       {VerifyOptions{.path = path, .depth = depth, .smoke = {.expect = "Paris"}},
        VerifyOptions{.path = path, .depth = depth, .smoke = {.tokens = {1}}},
        VerifyOptions{.path = path, .depth = depth, .smoke = {.logits_path = "logits"}},
        VerifyOptions{.path = path, .depth = depth, .smoke = {.device = Device::kCuda}},
        VerifyOptions{.path = path, .depth = depth, .chat = ChatOptions()},
        VerifyOptions{.depth = depth}})
    CHECK(codes_of(verify(options).report) == "usage.invalid");
}

TEST_CASE("the library refuses the other options that the command line does") {
  const TempDir work;
  const std::string source = fixture_source("llama");
  for (const ConvertOptions& options :
       {ConvertOptions{.output = work / "o"},
        ConvertOptions{.source = source, .output = work / "o", .shard_bytes = UINT64_MAX},
        ConvertOptions{
            .source = source, .output = work / "o", .dry_run = true, .verify_expecting = ""}})
    CHECK(codes_of(convert(options).report) == "usage.invalid");
  CHECK(codes_of(repair({.source = fixture_ftw("llama")}).report) == "usage.invalid");
}

TEST_CASE_METHOD(Workbench, "a large copied file is compared with the source to its end") {
  must(R"sh(make-fixture -q llama s; truncate -s 70M s/tokenizer.model; ft-checkpoint -q s o
            rm o/freetoken_checksums.json)sh");
  const VerifyOptions options{.path = at("o"), .depth = Depth::kContent, .source = at("s")};
  CHECK(verify(options).verified_bytes == VerifiedBytes::kAll);
  flip_bit(at("o/tokenizer.model"), 69 << 20);
  const VerifyResult result = verify(options);
  CHECK(result.verified_bytes == VerifiedBytes::kWeights);
  CHECK(finding_of(result.report, "file.edited").files ==
        std::vector<std::string>{"tokenizer.model"});
}

TEST_CASE("an index with which the engine would fail does not pass, and is mended") {
  const TempDir work;
  const Path folder = copy_folder(fixture_ftw("qwen4-nvfp4"), work / "ftw");
  const Path index = folder / "freetoken_weight.json";
  const auto [patch, code] = GENERATE(table<std::string, std::string>(
      {{R"([{"op": "replace", "path": "/tensors/0/global_off", "value": 0.0}])", "json.value"},
       {R"({"quant_format": "nvfp4_marlin"})", "ftw.bad_index"},
       {R"({"quant_format": "nvfp4_b12x"})", "ftw.bad_index"}}));
  patch_json(index, patch);
  CHECK(codes_of(verify({.path = folder, .depth = Depth::kQuick}).report) == code);
  REQUIRE(repair({.directory = folder, .source = fixture_source("qwen4-nvfp4")}).report.ok());
  CHECK(verify({.path = folder, .depth = Depth::kContent}).verified_bytes == VerifiedBytes::kAll);
}

TEST_CASE("tiled banks are passed over, but each layer must have them") {
  const TempDir work;
  const Path folder = copy_folder(fixture_ftw("qwen4-nvfp4"), work / "ftw");
  const bool lacks_one = GENERATE(false, true);
  // The names are those of the engine's Marlin kernel.
  edit_ftw(folder, [&](RawTensors& tensors) {
    std::erase_if(tensors, [&](const auto& tensor) {
      return contains(tensor.first, "_global#") ||
             (lacks_one && tensor.first == "down_packed#L00001");
    });
    for (const char* name : {"gate_up_alpha", "down_alpha"})
      tensors[name] = {"bfloat16", {1}, "\x80\x3F", "experts_bank"};
  });
  patch_json(folder / "freetoken_weight.json", R"({"quant_format": "nvfp4_marlin"})");
  const Report report = verify({.path = folder, .depth = Depth::kQuick}).report;
  CHECK(codes_of(report) == (lacks_one ? "tensor.missing" : ""));
  CHECK(status_of(report, "tensors") == (lacks_one ? "failed" : "skipped"));
}

TEST_CASE("a server's refusal that was saved as a small file does not pass") {
  const TempDir work;
  const Path source = copy_folder(fixture_source("llama"), work / "s");
  const std::string name =
      GENERATE("chat_template.jinja", "generation_config.json", "tokenizer_config.json");
  write_bytes(source / name, GENERATE(R"({"error":"Invalid credentials"})",
                                      "<!DOCTYPE html><style>p {color: red}</style>"));
  const Report report = verify({.path = source}).report;
  CHECK(codes_of(report) == "file.not_weights");
  CHECK(finding_of(report, "file.not_weights").files == std::vector{name});
}

}  // namespace checkpoint::test
