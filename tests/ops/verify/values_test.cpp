// Bad values, from the download through the conversion to the verification.
#include <fmt/format.h>

#include "checkpoint/verify.h"
#include "io/file_system.h"
#include "ops/convert/convert.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/manifest.h"
#include "support/mishaps.h"
#include "support/reports.h"
#include "support/tool.h"
#include "support/workbench.h"

namespace checkpoint::test {
namespace {

constexpr const char* kDown = "model.layers.1.mlp.down_proj.weight";
constexpr const char* kQuietNan = "\xC0\x7F";

Report read_all(const Path& path, const Path& source = {}) {
  return verify({.path = path, .depth = Depth::kContent, .source = source}).report;
}

void end_with(RawTensor& tensor, std::string_view bytes) {
  tensor.data.replace(tensor.data.size() - bytes.size(), bytes.size(), bytes);
}

void fill_with_zeros(RawTensor& tensor) { tensor.data.assign(tensor.data.size(), '\0'); }

Path edited_download(const std::string& fixture, const Path& folder, const TensorEdit& edit) {
  edit_download(copy_folder(fixture_source(fixture), folder), edit);
  return folder;
}

// By the type's name in an FTW index. Empty if its tensors hold no floats.
std::string nan_of(const std::string& name, const RawTensor& tensor) {
  if (tensor.dtype == "bfloat16") return kQuietNan;
  if (tensor.dtype == "float16") return "\x01\x7E";
  if (tensor.dtype == "float32") return "\x01\x01\xC0\x7F";
  const bool is_byte_scale = tensor.dtype == "uint8" && contains(name, "scale");
  return tensor.dtype.starts_with("float8") || is_byte_scale ? "\xFF" : "";
}

}  // namespace

TEST_CASE("a hole that ends just before rows of padding is found") {
  const TempDir work;
  const Path folder = copy_folder(fixture_ftw("qwen4-bf16"), work / "ftw");
  edit_ftw(folder, [](RawTensors& all) {
    RawTensor& tensor =
        all.at("model.layers.0.attn_hyper_connection.input_mix_weight_down_block_inject.weight");
    const std::size_t row = tensor.data.size() / tensor.shape[0];
    const std::size_t end =
        divide_up(tensor.data.find_last_not_of('\0'), row) * row - row - row / 3;
    REQUIRE(end > 2 * kPageBytes);
    tensor.data.replace(row, end - row, end - row, '\0');
  });
  CHECK(codes_of(verify({.path = folder, .depth = Depth::kContent}).report) == "values.zeros");
}

TEST_CASE("without checksums, a NaN is found in every tensor of every family") {
  const std::string fixture = GENERATE(from_range(small_fixtures()));
  const TempDir work;
  const Path folder = copy_folder(fixture_ftw(fixture), work / "ftw");
  std::vector<std::string> spoiled;
  edit_ftw(folder, [&](RawTensors& tensors) {
    for (auto& [name, tensor] : tensors) {
      if (nan_of(name, tensor).empty()) continue;
      end_with(tensor, nan_of(name, tensor));
      spoiled.push_back(name);
    }
  });
  const Report report = read_all(folder);
  CAPTURE(fixture);
  REQUIRE(codes_of(report) == "values.not_finite");
  const std::vector<std::string> lines = finding_of(report, "values.not_finite").details;
  REQUIRE(lines.size() == 1 + spoiled.size());
  for (std::size_t i = 0; i < spoiled.size(); ++i)
    CHECK(lines[i + 1].starts_with(spoiled[i] + ": NaN in "));
}

TEST_CASE("a NaN in an expert or in the table is named, and the printed fix mends it") {
  const TempDir work;
  const Converted directory(kFlash, work / "ftw");
  edit_ftw(directory.folder,
           [](RawTensors& tensors) { end_with(tensors.at("down_scale#L00001"), "\x7F"); });
  std::string table = read_bytes(directory / ple_file(3));
  table.back() = '\xFF';
  write_bytes(directory / ple_file(3), table);

  const Finding finding = finding_of(read_all(directory.folder), "values.not_finite");
  CHECK(contains(text_of(finding), "down_scale#L00001: NaN in expert 4, row "));
  CHECK(finding.files == std::vector<std::string>{"freetoken-00000.ftw", ple_file(3)});
  CHECK(verify({.path = directory.folder, .depth = Depth::kQuick}).report.ok());
  CHECK(run_shell(finding.fix).exit_code == 0);
  const Report repaired = read_all(directory.folder);
  CHECK(repaired.findings.size() == 1);
  CHECK(codes_of(repaired, Severity::kNote) == "checksums.unconfirmed");
}

TEST_CASE("a NaN in a download stops its conversion, unless it is allowed") {
  const TempDir work;
  const Path source = edited_download("qwen3", work / "source", [](RawTensors& tensors) {
    end_with(tensors.at(kDown), kQuietNan);
  });
  const Report of_source = read_all(source);
  CHECK(codes_of(of_source) == "values.not_finite");
  CHECK_FALSE(contains(text_of(of_source), "--force-download"));

  ConvertOptions options{.source = source, .output = work / "ftw"};
  for (const char* run : {"first", "resumed"}) {
    const Report report = convert(real_file_system(), options, {{}, {4096, 1, {}}}).report;
    CAPTURE(run);
    CHECK(report.status() == Status::kDamaged);
    const Finding finding = finding_of(report, "values.not_finite");
    CHECK(contains(text_of(finding), std::string(kDown) + " in model.safetensors"));
    CHECK(run_shell(finding.fix).exit_code == 1);
    CHECK_FALSE(std::filesystem::exists(work / "ftw" / kIndex));
  }

  options.allow = {"values.not_finite"};
  const Report allowed = convert(real_file_system(), options, {{}, {4096, 1, {}}}).report;
  CHECK(allowed.ok());
  CHECK(finding_of(allowed, "values.not_finite").allowed);
  const Report later = read_all(work / "ftw");
  CHECK(codes_of(later) == "values.not_finite");
  CHECK_FALSE(contains(finding_of(later, "values.not_finite").fix, "--repair"));
}

TEST_CASE("a NaN that an interrupted run was allowed is met again by a run that is not") {
  const TempDir work;
  const Path source = edited_download("qwen3", work / "source", [](RawTensors& tensors) {
    end_with(tensors.at(kDown), kQuietNan);
  });
  ConvertOptions options{.source = source, .output = work / "ftw", .allow = {"values.not_finite"}};
  // A folder in place of the checksums fails the run once every block is written.
  const Controls obstruct{.on_progress = [&](const Progress& /*progress*/) {
    std::filesystem::create_directories(work / "ftw/freetoken_checksums.json/in the way");
  }};
  REQUIRE_FALSE(convert(real_file_system(), options, {obstruct, {4096, 1, {}}}).report.ok());
  std::filesystem::remove_all(work / "ftw/freetoken_checksums.json");
  options.allow.clear();
  const ConvertResult resumed = convert(real_file_system(), options, {{}, {4096, 1, {}}});
  CHECK(resumed.plan.value().resumed_bytes > 0);
  CHECK(codes_of(resumed.report) == "values.not_finite");
}

TEST_CASE("a NaN in a tensor that is dropped does no harm") {
  const TempDir work;
  const Path source = edited_download(kFlash, work / "source", [](RawTensors& tensors) {
    tensors["v_head.weight"] = {"BF16", {1}, kQuietNan};
  });
  CHECK(read_all(source).ok());
}

TEST_CASE_METHOD(Workbench, "zeros are an error, unless they were published or accepted") {
  const Path source = edited_download(
      "qwen3", at("s"), [](RawTensors& tensors) { fill_with_zeros(tensors.at(kDown)); });
  const auto is_warned = [](const Report& report) {
    return report.ok() && codes_of(report, Severity::kWarning) == "values.zeros";
  };
  CHECK(codes_of(read_all(source)) == "values.zeros");
  for (int run = 0; run < 2; ++run)
    CHECK(codes_of(convert({.source = source, .output = at("o")}).report) == "values.zeros");
  CHECK(
      is_warned(convert({.source = source, .output = at("o"), .allow = {"values.zeros"}}).report));
  CHECK(is_warned(read_all(at("o"))));
  edit_ftw(at("o"));
  patch_json(at("o/freetoken_weight.json"), R"({"options": null})");
  CHECK(codes_of(read_all(at("o"), source)) == "values.zeros");
  CHECK(contains(text_of(read_all(at("o"))), std::string(kDown) + ": all zeros"));

  must("hashes s");
  CHECK(is_warned(read_all(source)));
  CHECK(is_warned(read_all(at("o"), source)));
  CHECK(is_warned(convert({.source = source, .output = at("published")}).report));
  CHECK(is_warned(read_all(at("published"))));
}

TEST_CASE("a matrix of zeros is found where it is joined to others") {
  const TempDir work;
  const std::string keys = "model.layers.1.self_attn.k_proj.weight";
  const Path source = edited_download(
      "qwen3", work / "source", [&](RawTensors& tensors) { fill_with_zeros(tensors.at(keys)); });
  const Report converted =
      convert({.source = source, .output = work / "ftw", .allow = {"values.zeros"}}).report;
  CHECK(codes_of(converted, Severity::kWarning) == "values.zeros");
  edit_ftw(work / "ftw");
  const Report report = read_all(work / "ftw");
  CHECK(codes_of(report) == "values.zeros");
  CHECK(contains(finding_of(report, "values.zeros").details.back(), keys + " are all zeros"));
}

TEST_CASE("many rows of zeros are a note only where nothing vouches for them") {
  const TempDir work;
  REQUIRE(run_tool({"make-fixture", "qwen3", work / "source", "--patch",
                    R"({"config": {"intermediate_size": 16384, "num_hidden_layers": 2}})"})
              .exit_code == 0);
  edit_download(work / "source", [](RawTensors& tensors) {
    std::string& data = tensors.at(kDown).data;
    std::fill(data.begin() + 2 * 16384, data.end(), '\0');
  });
  CHECK(convert({.source = work / "source", .output = work / "ftw"}).report.findings.empty());
  CHECK(read_all(work / "ftw").findings.empty());
  edit_ftw(work / "ftw");
  CHECK(read_all(work / "ftw").ok());
  CHECK(codes_of(read_all(work / "ftw"), Severity::kNote) == "values.zero_rows");
}

TEST_CASE("the values of a lost shard are not called checked") {
  const TempDir work;
  const Converted directory("qwen2", work / "ftw");
  directory.remove({"freetoken-00001.ftw"});
  CHECK(status_of(read_all(directory.folder), "values") == "skipped");
}

TEST_CASE("a stored head must equal the embedding that the config ties it to") {
  const auto [fixture, embedding] = GENERATE(
      std::pair<std::string, std::string>{"qwen3", "model.embed_tokens.weight"},
      std::pair<std::string, std::string>{"gemma4", "model.language_model.embed_tokens.weight"});
  const TempDir work;
  const Path source = edited_download(
      fixture, work / "source",
      [&, name = embedding](RawTensors& tensors) { tensors["lm_head.weight"] = tensors.at(name); });
  const auto set_tie = [&, is_nested = fixture == "gemma4"](bool tied) {
    const std::string flag = fmt::format(R"({{"tie_word_embeddings": {}}})", tied);
    patch_json(source / "config.json", is_nested ? R"({"text_config": )" + flag + "}" : flag);
  };
  set_tie(true);
  CHECK(read_all(source).ok());

  edit_download(source,
                [](RawTensors& tensors) { end_with(tensors.at("lm_head.weight"), "\x11\x3F"); });
  CHECK(codes_of(read_all(source)) == "values.untied_head");
  CHECK(codes_of(convert({.source = source, .output = work / "ftw"}).report) ==
        "values.untied_head");
  CHECK_FALSE(std::filesystem::exists(work / "ftw"));
  REQUIRE(convert({.source = source, .output = work / "ftw", .allow = {"values.untied_head"}})
              .report.ok());
  // Gemma's converter drops a tied head, so its directory cannot show the fault.
  CHECK(codes_of(read_all(work / "ftw")) == (fixture == "qwen3" ? "values.untied_head" : ""));

  set_tie(false);
  CHECK(read_all(source).ok());
}

}  // namespace checkpoint::test
