// Tokenizers with which the engine would not start, or would read or write other text, and their
// harmless neighbours. fixtures/engine/tokenizer_faults.py holds the cases against the engine.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "checkpoint/verify.h"
#include "checks/tokenizer_class.h"
#include "checks/tokenizer_file.h"
#include "fixtures/description.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"

namespace checkpoint::test {

TEST_CASE("a tokenizer is an error exactly where a text would not survive the engine's") {
  const Path expected = fixtures::fixtures_folder() / "expected";
  const auto cases = nlohmann::json::parse(read_bytes(expected / "tokenizer_faults.json"));
  REQUIRE(cases.size() > 50);
  for (const nlohmann::json& each : cases) {
    const TempDir work;
    const Path source =
        copy_folder(fixture_source(each["model"].get<std::string>()), work / "source");
    if (each.contains("tokenizer")) {
      write_bytes(source / "tokenizer.json",
                  read_bytes(expected / "tokenizers" / each["tokenizer"].get<std::string>() /
                             "tokenizer.json"));
    }
    for (const auto& patch : each["patches"].items())
      patch_json(source / patch.key(), patch.value().dump());
    const Report report = verify({.path = source, .depth = Depth::kContent}).report;
    CAPTURE(each.dump(), text_of(report));
    CHECK(codes_of(report) == each["errors"].get<std::string>());
    CHECK(verify({.path = source, .depth = Depth::kQuick}).report.ok());
  }
}

TEST_CASE("each style of tokenizer that the library saves is sound") {
  const Path styles = fixtures::fixtures_folder() / "expected" / "tokenizers";
  for (const std::string style :
       {"llama2", "mistral", "llama3", "smollm2", "qwen2", "qwen3_5", "gemma4", "gpt_oss",
        "minimax", "flint", "deepseek", "rare_options"}) {
    Report report;
    const auto tokenizer =
        load_tokenizer_file(read_bytes(styles / style / "tokenizer.json"), style, report);
    if (tokenizer) check_tokenizer_steps(*tokenizer, {.name = "TokenizersBackend"}, report);
    CAPTURE(style, text_of(report));
    CHECK(tokenizer);
    CHECK(report.findings.empty());
  }
}

}  // namespace checkpoint::test
