// --dense fp8, against a search for the nearest E4M3 value and the plain conversion of its result.
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <regex>

#include "base/floats.h"
#include "model/transforms/quantize.h"
#include "ops/convert/convert.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/loopback_hub.h"
#include "support/reports.h"
#include "support/watched_file_system.h"
#include "support/workbench.h"

namespace checkpoint::test {
namespace {

char nearest_e4m3(float value) {
  const auto distance = [&](int code) {
    return std::abs(double{from_e4m3(static_cast<std::uint8_t>(code))} - std::abs(value));
  };
  int best = 0;
  for (int code = 1; code < 0x7F; ++code) {
    if (distance(code) < distance(best) || (distance(code) == distance(best) && code % 2 == 0))
      best = code;
  }
  return static_cast<char>(best | (std::signbit(value) ? 0x80 : 0));
}

// Stores the projections of an unquantized download as FP8, and returns their modules.
std::vector<std::string> round_projections(RawTensors& tensors) {
  const std::regex large(
      R"((.*layers\.\d+\.(self_attn\.[qkvo]_proj|linear_attn\.(in_proj_(qkv|z)|out_proj)|)"
      R"(mlp\.(shared_expert\.)?(gate|up|down)_proj))\.weight)");
  std::vector<std::string> modules;
  for (auto [name, tensor] : RawTensors(tensors)) {
    std::smatch match;
    if (!std::regex_match(name, match, large) || name.starts_with("mtp.")) continue;
    RawTensor codes{"F8_E4M3", tensor.shape};
    RawTensor scales{"F32", {tensor.shape[0], 1}};
    std::vector<float> row(tensor.shape[1]);
    const DType type = dtype_from_safetensors(tensor.dtype).value();
    for (std::size_t at = 0; at < tensor.data.size(); at += byte_width(type) * row.size()) {
      widen(type, bytes_of(tensor.data).subspan(at), row);
      const float scale = std::max(std::ranges::max(row), -std::ranges::min(row)) / 448;
      scales.data.append(std::bit_cast<std::array<char, 4>>(scale).data(), 4);
      for (const float value : row) codes.data += nearest_e4m3(value / scale);
    }
    tensors[name] = codes;
    tensors[name + "_scale"] = scales;
    modules.push_back(match[1]);
  }
  return modules;
}

std::string run_on_row(const TransformPtr& transform, std::span<const float> row, DType type,
                       std::size_t bytes) {
  const Operand operand{DType::kF32, std::as_bytes(row)};
  std::string out(bytes, '?');
  transform->apply({{&operand, 1}, 0, 1, type, std::as_writable_bytes(std::span(out))});
  return out;
}

}  // namespace

TEST_CASE("values round to the nearest code, ties to even, and a NaN stays one") {
  std::vector<float> row = {-448};
  for (std::uint8_t code = 0; code < 0x7E; ++code) {
    const float tie = (from_e4m3(code) + from_e4m3(code + 1)) / 2;
    row.insert(row.end(),
               {from_e4m3(code), -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 500.0F)});
  }
  std::string expected;
  double squared_errors = 0;
  double squares = 0;
  for (const float value : row) {
    expected += nearest_e4m3(value);
    squared_errors += std::pow(from_e4m3(static_cast<std::uint8_t>(expected.back())) - value, 2);
    squares += std::pow(value, 2);
  }
  const auto error = std::make_shared<RoundingError>();
  CHECK(run_on_row(fp8_row_codes(row.size(), error), row, DType::kE4M3, row.size()) == expected);
  CHECK(std::abs(error->relative() / std::sqrt(squared_errors / squares) - 1) < 1e-4);

  const std::array<float, 2> zeros = {0, -0.0F};
  CHECK(load<float>(bytes_of(run_on_row(fp8_row_scales(2), zeros, DType::kF32, 4))) == 1);
  const std::array<float, 2> spoilt = {1, NAN};
  CHECK((run_on_row(fp8_row_codes(2, error), spoilt, DType::kE4M3, 2).back() & 0x7F) == 0x7F);
}

TEST_CASE_METHOD(Workbench, "the tensors are those of a download that was rounded beforehand") {
  const std::string name = GENERATE("qwen2", "qwen4-bf16");
  copy_folder(fixture_source(name), at("rounded"));
  nlohmann::json layers;
  edit_download(at("rounded"), [&](RawTensors& tensors) {
    for (const std::string& module : round_projections(tensors))
      layers[module] = {{"quant_algo", "FP8_PER_CHANNEL_PER_TOKEN"}};
  });
  const nlohmann::json declared = {{"quant_method", "modelopt"},
                                   {"quant_algo", "MIXED_PRECISION"},
                                   {"quantized_layers", layers}};
  patch_json(at("rounded/config.json"), nlohmann::json{{"quantization_config", declared}}.dump());
  must("ft-checkpoint rounded expected");

  // With blocks this small, a matrix is too large to be read at once for its scales.
  const ConvertResult result = convert(
      real_file_system(), {.source = fixture_source(name), .output = at("out"), .dense_fp8 = true},
      {{}, {.block_bytes = 4096}});
  REQUIRE(result.report.ok());
  CHECK(diff("out", "expected").empty());
  CHECK(nlohmann::json::parse(read_bytes(at("out/config.json"))) ==
        nlohmann::json::parse(read_bytes(at("rounded/config.json"))));
  CHECK(result.plan->rounded_matrices == layers.size());
  // Three bits of mantissa leave an error of at most one part in sixteen.
  CHECK(result.worst_rounding.value().relative_error > 0.01);
  CHECK(result.worst_rounding.value().relative_error < 1.0 / 16);
}

TEST_CASE_METHOD(Workbench,
                 "a quantized source keeps its dialect and its experts, and no sidecar") {
  const auto [name, dialect] =
      GENERATE(std::pair("qwen4-nvfp4", "modelopt"), std::pair("qwen4-ct", "compressed-tensors"));
  copy_folder(fixture_source(name), at("s"));
  const std::string output = must(
      "echo '{}' >s/hf_quant_config.json; ft-checkpoint s out --dense fp8 --verify --json; "
      "test ! -e out/hf_quant_config.json");
  const nlohmann::json result = nlohmann::json::parse(output.substr(output.find("{\n")));
  CHECK(result["prediction_loss"]["kl_divergence"] > 0);
  CHECK(result["prediction_loss"]["kl_divergence"] < 0.05);
  CHECK(result["prediction_loss"]["tokens"] == 256);
  CHECK(json_at(read_bytes(at("out/config.json")), "/quantization_config/quant_method") == dialect);
  const RawTensors plain = load_ftw(fixture_ftw(name));
  for (const auto& [tensor, stored] : load_ftw(at("out"))) {
    if (stored.kind == "experts_bank") CHECK(stored.data == plain.at(tensor).data);
  }
}

TEST_CASE_METHOD(Workbench, "a rounded directory is compared and mended without the flag") {
  must("make-fixture -q qwen3-moe s; ft-checkpoint s out --dense fp8; cp -r out good");
  CHECK(!contains(must("ft-verify out --source s --no-smoke --strict"), "config.json"));
  const std::string loss = GENERATE("rm out/freetoken-00000.ftw", "rm out/config.json",
                                    "rm out/config.json out/freetoken_weight.json");
  must(loss +
       "; ft-checkpoint --repair out --model s; cmp out/config.json good/config.json; "
       "ft-verify out --source s --no-smoke");
  CHECK(diff("out", "good").empty());
  CHECK(contains(run("ft-checkpoint s out").err, "output.exists"));
}

TEST_CASE_METHOD(Workbench, "a rounded directory that has lost the record of it stays rounded") {
  must("make-fixture -q qwen3-moe s; ft-checkpoint s out --dense fp8; cp -r out good");
  SECTION("an edited index") {
    patch_json(at("out/freetoken_weight.json"), R"({"dense_fp8": null})");
    must("rm out/config.json");
  }
  SECTION("no index and no checksums") { must("rm out/freetoken_{weight,checksums}.json"); }
  SECTION("an unfinished conversion") {
    must("rm -r out");
    WatchedFileSystem dying(real_file_system(), [&](const Call& call) {
      if (base_name(call.path).starts_with("freetoken_checksums"))
        throw IoError(EIO, "use", call.path);
    });
    REQUIRE(
        !convert(dying, {.source = at("s"), .output = at("out"), .dense_fp8 = true}).report.ok());
    must("rm out/config.json");
  }
  must("ft-checkpoint --repair out --model s --revert config.json; cmp {out,good}/config.json");
  CHECK(diff("out", "good").empty());
  CHECK(json_at(read_bytes(at("out/freetoken_weight.json")), "/dense_fp8") == "true");
}

TEST_CASE_METHOD(Workbench, "the Hub and --move give the same rounded directory") {
  must("make-fixture -q qwen3 s; ft-checkpoint s local --dense fp8; ft-checkpoint s plain");
  LoopbackHub hub;
  hub.publish(at("s"));
  CHECK(contains(must("ft-checkpoint hf://acme/tiny out --dense fp8 --reuse plain --verify"),
                 "KL divergence"));
  CHECK(contains(must("hashes s; ft-checkpoint s moved --dense fp8 --move --verify"),
                 "does not hold the unrounded weights"));
  must("flip out/freetoken-00000.ftw; ft-checkpoint --repair out --model hf://acme/tiny");
  CHECK(diff("out", "local").empty());
  CHECK(diff("moved", "local").empty());
}

// The engine asks about all three parts of qkv_proj, and fails to start if they differ.
TEST_CASE_METHOD(Workbench, "a layer whose keys are its values must declare v_proj too") {
  must("make-fixture -q gemma4 s; ft-checkpoint s out --dense fp8");
  must("sed -i 's/layers.1.self_attn.v_proj/unknown/' out/config.json");
  CHECK(contains(run("ft-verify out --quick").all(), "v_proj are stored differently"));
}

TEST_CASE_METHOD(Workbench, "the rest of the config is kept as Python reads it") {
  must(
      R"(make-fixture -q llama s; sed -i '1s/{/{"limit": [1.0, Infinity, 7], "é": {},/' s/config.json)");
  must("ft-checkpoint s out --dense fp8");
  CHECK(read_bytes(at("out/config.json"))
            .starts_with(
                "{\n  \"limit\": [\n    1.0,\n    Infinity,\n    7\n  ],\n  \"\\u00e9\": {},"));
}

TEST_CASE("--dense fp8 is refused by name where the engine could not be told of it") {
  const auto [name, reason] = GENERATE(std::pair("gpt-oss", "serves no gpt_oss"),
                                       std::pair("deepseek-v4", "serves no deepseek_v4"),
                                       std::pair("qwen4-fp8", "the fp8 dialect cannot"),
                                       std::pair("mistral-nvfp4", "quantized already"));
  const TempDir work;
  const Report report =
      convert({.source = fixture_source(name), .output = work / "out", .dense_fp8 = true}).report;
  CHECK_FALSE(report.ok());
  CHECK(contains(text_of(report), reason));
  CHECK(contains(text_of(report), "leave out --dense fp8"));
}

}  // namespace checkpoint::test
