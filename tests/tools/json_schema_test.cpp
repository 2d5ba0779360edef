// The published schema against what the tools really print.
#include "support/json_schema.h"

#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"
#include "support/workbench.h"

namespace checkpoint::test {

TEST_CASE("each command's JSON is as the schema says, in success and in failure") {
  struct Step {
    std::string command;
    std::string definition;
    int exit_code = 0;
  };
  const Step steps[] = {
      {"ft-checkpoint --list-models", "list_models"},
      {"ft-checkpoint src ftw --dry-run", "convert"},
      {"ft-checkpoint src ftw --verify", "convert"},
      {"ft-checkpoint src ftw --verify", "verification"},
      {"ft-checkpoint absent out", "convert", 2},
      {"ft-checkpoint dense fp8 --dense fp8 --verify", "convert"},
      {"cp -r ftw copy && ft-verify ftw --against copy --source src", "verify"},
      {"ft-verify src", "verify"},
      {"ft-pack-ple src --out table.gguf", "pack"},
      {"ft-pack-ple --compare src table.gguf --rows 9", "compare"},
      {"ft-pack-ple src --into ftw", "repair"},
      {"ft-inspect ftw --tensors --ple --row 1 --bundle bundle", "inspect"},
      {"ft-inspect src --vram-gib 1 --ram-gib 1", "inspect"},
      {"ft-inspect table.gguf", "inspect"},
      {"ft-inspect absent", "report", 2},
      {"flip ftw/freetoken-00000.ftw && ft-verify ftw", "verify", 1},
      {"ft-verify ftw table.gguf absent --no-smoke --allow content.damaged", "verify_several", 2},
      {"ft-checkpoint --repair ftw --model src", "repair"},
      {"ft-checkpoint --repair ftw --verify", "verification"},
      {"ft-checkpoint --repair ftw copy", "several"},
      {"ft-checkpoint --set-aside bundle", "set_aside"},
      {"ft-checkpoint --undo ftw", "undo"},
      {"rm ftw/freetoken_checksums.json && ft-checkpoint --seal ftw", "seal"},
      {"ft-verify --no-such-flag", "report", 2}};
  const Workbench bench;
  copy_folder(fixture_source("qwen4-nvfp4"), bench.at("src"));
  copy_folder(fixture_source("qwen3.5"), bench.at("dense"));
  for (const Step& step : steps) {
    const Outcome outcome = bench.run(step.command + " --json");
    CAPTURE(step.command, outcome.out);
    CHECK(outcome.exit_code == step.exit_code);
    CHECK(json_at(outcome.out, "/exit_code") == std::to_string(step.exit_code));
    CHECK(schema_violations(outcome.out, step.definition).empty());
  }
}

TEST_CASE("the schema refuses a lost field and a wrong type, and allows a new field") {
  const auto violations = [](const std::string& fields) {
    return schema_violations(R"({"file": "a", "tensor": null, )" + fields + "}", "place");
  };
  CHECK(violations(R"("offset": 0, "bytes": 1, "later": 1)").empty());
  CHECK(contains(violations(R"("offset": 0)"), "breaks required"));
  CHECK(contains(violations(R"("offset": "0", "bytes": 1)"), "/offset: breaks type"));
}

}  // namespace checkpoint::test
