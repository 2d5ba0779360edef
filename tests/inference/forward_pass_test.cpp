// The forward pass against transformers, whose values fixtures/engine/logits.py stores.
#include <filesystem>

#include "base/json_writer.h"
#include "fixtures/description.h"
#include "inference/expected.h"
#include "inference/model.h"
#include "kernels/backends.h"
#include "support/catch.h"
#include "support/edits.h"

namespace checkpoint::test {
namespace {

std::string patch_of(std::string_view name) {
  const Path path = fixtures::fixtures_folder() / "expected" / "inference.logits";
  return nlohmann::json::parse(read_bytes(path))["cases"][std::string(name)]["patch"].dump();
}

double distance(const std::string& name, const Path& folder) {
  Subject subject(folder);
  return distance_from(expected_cases()[name], subject.run_on_cpu().logits,
                       subject.settings.vocabulary);
}

TEST_CASE("every family, stored form and setting gives transformers' logits") {
  const Json expected = GENERATE(from_range(expected_cases().members()));
  CAPTURE(expected.key());
  const TempDir work;
  Subject subject(convert_fixture(expected["fixture"].text(), patch_of(expected.key()), work));
  subject.trial.max_tokens = 1;
  // Running a text first also shows that nothing of it lingers.
  subject.trial.text = expected_tokens();
  const auto [result, logits] = subject.run_on_cpu();

  CHECK(logits.size() == 41 * result.vocabulary);
  CHECK(distance_from(expected, logits, result.vocabulary) < kLogitTolerance);
  CHECK(result.generated_tokens.at(0) == expected["next"].integer());
  // The dynamic scaling depends on the length, and a text's last token is not fed.
  if (expected.key() != "dynamic RoPE") {
    CHECK(std::abs(result.perplexity.value() / expected["perplexity"].number() - 1) < 0.001);
  }
}

TEST_CASE("decoding token by token agrees with a prompt of several steps") {
  Subject subject(fixture_ftw(GENERATE("qwen4-nvfp4", "qwen2")));
  subject.trial.prompt = {7};
  subject.trial.max_tokens = inference::Model::kStepTokens + 10;
  const auto [stepwise, stepwise_logits] = subject.run_on_cpu();

  const std::vector<std::uint32_t>& generated = stepwise.generated_tokens;
  subject.trial.prompt.insert(subject.trial.prompt.end(), generated.begin(), generated.end());
  subject.trial.max_tokens = 0;
  const std::vector<float> logits = subject.run_on_cpu().logits;
  REQUIRE(logits.size() == stepwise_logits.size());
  Gap gap;
  for (std::size_t i = 0; i < logits.size(); ++i) gap.note(logits[i], stepwise_logits[i]);
  CHECK(gap.largest < 1e-4);

  // Without kept logits, only the last position reaches the output head.
  subject.trial.keep_logits = false;
  subject.trial.prompt.resize(subject.trial.prompt.size() - 3);
  subject.trial.max_tokens = 3;
  CHECK(subject.run_on_cpu().smoke.generated_tokens ==
        std::vector(generated.end() - 3, generated.end()));
}

TEST_CASE("tensors may span shards, and a shard may lie elsewhere") {
  const TempDir work;
  const Path folder = convert_fixture("qwen4-mixed", "{}", work, 3 * 4096);
  std::filesystem::rename(folder / "freetoken-00001.ftw", work / "moved.ftw");
  const nlohmann::json patch = {
      {{"op", "replace"}, {"path", "/shards/1/file"}, {"value", work / "moved.ftw"}}};
  patch_json(folder / "freetoken_weight.json", patch.dump());
  CHECK(distance("qwen4-mixed", folder) < kLogitTolerance);
}

TEST_CASE("banks may be one entry for all layers") {
  const std::string name = GENERATE("qwen3-moe", "qwen3-moe-fp8", "qwen4-nvfp4");
  const TempDir work;
  const Path folder = copy_folder(fixture_ftw(name), work / "flat");
  edit_ftw(folder, [](RawTensors& tensors) {
    RawTensors flat;
    for (const auto& [entry, tensor] : tensors) {
      const auto [place, is_first] = flat.emplace(entry.substr(0, entry.find("#L")), tensor);
      if (is_first) continue;
      place->second.data += tensor.data;
      place->second.shape[0] += tensor.shape[0];
    }
    REQUIRE(flat.size() < tensors.size());
    tensors = flat;
  });
  CHECK(distance(name, folder) < kLogitTolerance);
}

}  // namespace
}  // namespace checkpoint::test
