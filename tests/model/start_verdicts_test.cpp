// How the tools report a model from which the engine does not start.
#include <nlohmann/json.hpp>

#include "checkpoint/convert.h"
#include "checkpoint/verify.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"
#include "support/tiny_model.h"
#include "support/tool.h"

namespace checkpoint::test {
namespace {

Report quick_report(const Path& folder) {
  return verify({.path = folder, .depth = Depth::kQuick}).report;
}

Path copy_of_fixture(const std::string& name, bool converted, const TempDir& work) {
  return copy_folder(converted ? fixture_ftw(name) : fixture_source(name), work / "model");
}

}  // namespace

TEST_CASE("a setting that the engine lacks is unsupported, in a download and a directory alike") {
  const bool converted = GENERATE(false, true);
  const TempDir work;
  const Path folder = copy_of_fixture("llama", converted, work);
  patch_json(folder / "config.json", R"({"hidden_act": "relu"})");
  const Report report = quick_report(folder);
  CHECK(codes_of(report) == "unsupported.model");
  CHECK(report.status() == Status::kUnable);
  CHECK(status_of(report, "config") == "failed");
  CHECK(status_of(report, "tensors") == "passed");
  CHECK(contains(run_tool({"ft-inspect", folder}).out, "llama"));
  if (converted) return;
  CHECK(codes_of(convert({.source = folder, .output = work / "out"}).report) ==
        "unsupported.model");
  CHECK_FALSE(std::filesystem::exists(work / "out"));
}

TEST_CASE("a config that omits the tensors' vision tower is wrong") {
  const TempDir work;
  const Path folder = copy_of_fixture("qwen3.5", GENERATE(false, true), work);
  patch_json(folder / "config.json", R"({"vision_config": null})");
  CHECK(contains(finding_of(quick_report(folder), "json.value").message, "vision_config"));
}

TEST_CASE("a model saved without its vision tower converts, and is served with a flag") {
  const TempDir work;
  const Outcome outcome = run_tool({"ft-checkpoint", tiny_source(), work / "out"});
  CHECK(outcome.exit_code == 0);
  CHECK(outcome.out.ends_with("out --text-model-only\n"));
  const Outcome verified = run_tool({"ft-verify", "--quick", "--json", work / "out"});
  CHECK(json_at(verified.out, "/serve_flags") == R"(["--text-model-only"])");
}

TEST_CASE("a file that only some requests need is a warning if absent, and an error if lost") {
  const auto [fixture, name] =
      GENERATE(table<std::string, std::string>({{"qwen3-vl", "preprocessor_config.json"},
                                                {"deepseek-v4", "encoding/encoding_dsv4.py"},
                                                {"deepseek-v41", "encoding/encoding.py"}}));
  const bool converted = GENERATE(false, true);
  const TempDir work;
  const Path folder = copy_of_fixture(fixture, converted, work);
  std::filesystem::remove(folder / name);
  const Report report = quick_report(folder);
  REQUIRE(report.findings.size() == 1);
  CHECK(codes_of(report, converted ? Severity::kError : Severity::kWarning) == "file.missing");
  CHECK(report.findings[0].files == std::vector{name});
}

TEST_CASE("the config's lost module is fetched only if the Hub's records list it") {
  const TempDir work;
  const Path folder = copy_of_fixture("llama", /*converted=*/false, work);
  patch_json(folder / "config.json", R"({"auto_map": {"AutoConfig": "own.Config"}})");
  CHECK(finding_of(quick_report(folder), "file.missing").fix.starts_with("copy own.py"));

  const std::string hash(40, 'a');
  const nlohmann::json tree = {{"files", {{"own.py", {{"size", 1}, {"blob_id", hash}}}}}};
  std::filesystem::create_directories(folder / ".cache/huggingface/trees");
  write_bytes(folder / ".cache/huggingface/trees" / (hash + ".json"), tree.dump());
  CHECK(contains(finding_of(quick_report(folder), "file.missing").fix, "hf download"));
}

TEST_CASE("the config's lost module is repaired only if the download has it") {
  const TempDir work;
  const Path source = copy_of_fixture("llama", /*converted=*/false, work);
  const Path folder = work / "out";
  patch_json(source / "config.json", R"({"auto_map": {"AutoConfig": "own.Config"}})");
  write_bytes(source / "own.py", "class Config: ...\n");
  REQUIRE(convert({.source = source, .output = folder}).report.ok());

  std::filesystem::remove(folder / "own.py");
  const Report report = quick_report(folder);
  CHECK(report.status() == Status::kDamaged);
  CHECK(run_shell(finding_of(report, "file.missing").fix).exit_code == 0);
  CHECK(quick_report(folder).findings.empty());

  for (const Path& place : {source, folder}) std::filesystem::remove(place / "own.py");
  CHECK(finding_of(quick_report(folder), "file.missing").fix.ends_with("download}\""));
}

}  // namespace checkpoint::test
