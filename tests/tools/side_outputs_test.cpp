// What --junit, --logits and --bundle may replace, and what they may hold.
#include "io/url.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"
#include "support/workbench.h"

namespace checkpoint::test {

TEST_CASE_METHOD(Workbench, "a report replaces only an empty file or an earlier one of its kind") {
  copy_folder(fixture_ftw("llama"), at("o"));
  const std::string command =
      GENERATE("ft-verify o --quick --junit ", "ft-verify o --logits ", "ft-inspect o --bundle ");
  write_bytes(at("notes"), "mine");
  write_bytes(at("empty"), "");
  write_bytes(at("empty.part"), "mine too");
  save_safetensors(at("reference"), {{"tokens", {"I64", {1}, std::string(8, '\0')}},
                                     {"logits", {"F32", {1, 2048}, std::string(8192, '\0')}}});
  const Snapshot before = snapshot_of(at(""));
  for (const char* name : {"notes", "reference"}) CHECK(run(command + name).exit_code == 2);
  CHECK(snapshot_of(at("")) == before);

  must(command + "empty; " + command + "empty");
  CHECK_FALSE(read_bytes(at("empty")).empty());
  CHECK(read_bytes(at("empty.part")) == "mine too");
}

TEST_CASE("an address loses its secrets, and nothing else does") {
  const auto [typed, shown] = GENERATE(table<std::string, std::string>({
      {"https://me:pw@huggingface.co/a/b?token=t#x", "https://huggingface.co/a/b"},
      {"https://hf_token@huggingface.co/a/b", "https://huggingface.co/a/b"},
      {"s3://key:p/w?@bucket/model", "s3://bucket/model"},
      {"hf://a/b@main?token=t", "hf://a/b@main"},
      {"hf://a/b@refs/pr/1", "hf://a/b@refs/pr/1"},
      {"http://localhost:8080/a/b", "http://localhost:8080/a/b"},
      {"/models/what?@home", "/models/what?@home"},
  }));
  CHECK(without_secrets(typed) == shown);
}

TEST_CASE_METHOD(Workbench, "a secret in an address is neither printed nor stored") {
  const std::string address =
      GENERATE("https://me:s3cret@huggingface.co/acme/tiny", "hf://acme/tiny?token=s3cret",
               "hf://acme/tiny@main?token=s3cret", "ssh://me:s3cret@host/tiny");
  const Outcome outcome = run("export HF_HUB_OFFLINE=1 A='" + address + R"sh('
      ft-verify "$A" "$A" --quick --junit report.xml --json; cat report.xml
      ft-checkpoint "$A" o; ft-checkpoint a b "$A"; ft-checkpoint a "$A"; ft-checkpoint . o --reuse "$A"
      ft-pack-ple "$A" --out t.gguf; ft-inspect "$A")sh");
  CHECK(contains(outcome.out, "</testsuites>"));
  CHECK_FALSE(contains(outcome.all(), "s3cret"));
}

}  // namespace checkpoint::test
