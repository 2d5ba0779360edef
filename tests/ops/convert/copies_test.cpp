// Which of a download's small files a conversion copies, and what becomes of idle options.
#include <set>

#include "checkpoint/convert.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"
#include "support/workbench.h"

namespace checkpoint::test {
namespace {

using Names = std::set<std::string>;

struct Cluttered : Workbench {
  const Names needed = {"config.json", "tokenizer.json", "tokenizer_config.json"};
  const Names clutter = {
      ".env",          ".gitattributes",     "license.key",         "LICENSE_KEY.txt",
      "licenses/.env", "licenses/train.log", "notice_to_staff.txt", "train.jsonl",
      "train.py",      "logs/README.md",     "logs/config.json",    "trainer_state.json"};

  Cluttered() {
    must("make-fixture -q llama s");
    add(clutter);
  }

  void add(const Names& names) const {
    for (const std::string& name : names) write_bytes(at("s") / name, "{}");
  }

  // The small files in `o`, beyond those that every download has.
  [[nodiscard]] Names further_copies() const {
    Names names;
    for (const auto& [name, digest] : snapshot_of(at("o"))) {
      if (!name.starts_with("freetoken") && !needed.contains(name)) names.insert(name);
    }
    return names;
  }
};

}  // namespace

TEST_CASE_METHOD(Cluttered, "only what serving reads is copied, with the licences and the card") {
  const Names wanted = {"LICENSE",
                        "LICENSE-2.0.txt",
                        "MODEL_LICENSE.md",
                        "NOTICE",
                        "README.md",
                        "USE_POLICY.md",
                        "licenses/MIT.txt",
                        "licenses/GPL-3.0-only.txt",
                        "THIRD_PARTY_NOTICES.md",
                        "merges.txt",
                        "qwen.tiktoken",
                        "tokenizer.model",
                        "vocab.json",
                        "generation_config.json",
                        "video_preprocessor_config.json"};
  add(wanted);
  const ConvertResult result = convert({.source = at("s"), .output = at("o")});
  CHECK(further_copies() == wanted);
  CHECK(result.plan.value().left_out == std::vector(clutter.begin(), clutter.end()));
  must("rm o/freetoken_checksums.json o/freetoken_weight.json; ft-checkpoint --repair o --model s");
  CHECK(further_copies() == wanted);
}

TEST_CASE_METHOD(Cluttered, "the code that the settings name is copied, with all that it imports") {
  patch_json(at("s/config.json"), R"({"auto_map": {"AutoConfig": "settings.Own"}})");
  patch_json(at("s/tokenizer_config.json"),
             R"({"auto_map": {"AutoTokenizer": [null, "words.Own"]}})");
  write_bytes(at("s/settings.py"), "import train\r\nfrom .parts.rope import x\r\n");
  write_bytes(at("s/words.py"), "if True:\n\tfrom . import settings, bpe\n");
  add({"bpe.py", "parts/rope.py"});
  must("ft-checkpoint s o");
  CHECK(further_copies() == Names{"bpe.py", "parts/rope.py", "settings.py", "words.py"});
}

TEST_CASE_METHOD(Cluttered, "--include adds files, and the directory remembers it") {
  add({"training_args.bin", "other.bin"});
  must("ft-checkpoint s o --include './logs/' --include '*.jsonl' --include training_args.bin");
  const Names wanted = {"logs/README.md", "logs/config.json", "train.jsonl", "training_args.bin"};
  CHECK(further_copies() == wanted);
  must("rm -r o/logs o/train* o/freetoken_weight.json; ft-checkpoint --repair o --model s");
  CHECK(further_copies() == wanted);
  CHECK(json_at(must("ft-verify o --no-smoke --source s --json"), "/verified_bytes") == "all");
  CHECK(run("ft-checkpoint s o").exit_code == 2);
}

TEST_CASE_METHOD(Cluttered, "a rename is always applied, and an option without effect is named") {
  const auto convert_with = [&](ConvertOptions options) {
    options.source = at("s");
    options.output = at("o");
    options.dry_run = true;
    return convert(options).report;
  };
  CHECK(convert_with({.renames = {"model.layers.0.=model.layers.1."}}).status() == Status::kUsage);
  CHECK(codes_of(convert_with({.renames = {"_orig_mod.="}}), Severity::kWarning) ==
        "usage.no_effect");
  CHECK(codes_of(convert_with({.include = {"*.yaml"}}), Severity::kWarning) == "usage.no_effect");
}

}  // namespace checkpoint::test
