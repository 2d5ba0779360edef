// Printed fixes end their findings, and the tools cope with odd machines and other runs.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "commands/commands.h"
#include "io/files.h"
#include "ops/convert/convert.h"
#include "ops/verify/verify.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/manifest.h"
#include "support/reports.h"
#include "support/watched_file_system.h"
#include "support/workbench.h"

namespace checkpoint::test {
namespace {

// Finds "/work/S" under any spelling, but gives each spelling its own inode, as FUSE may.
class CaseBlindFileSystem : public WatchedFileSystem {
 public:
  CaseBlindFileSystem() : WatchedFileSystem(real_file_system(), [](Call&) {}) {}
  FileInfo info(const std::string& path, Links /*links*/) override {
    return {.type = FileType::kDirectory, .inode = std::hash<std::string>()(path)};
  }
  std::vector<std::string> list(const std::string& /*directory*/) override { return {"S"}; }
};

}  // namespace

TEST_CASE_METHOD(Workbench, "the fix for an unfinished directory follows it and its source") {
  must(
      "make-fixture -q qwen4-nvfp4 s; (ulimit -f 100; ! ft-checkpoint -q s o --shard-gib 0.1); mv "
      "o o2");
  const std::string setup = GENERATE("true", "mv s s2; SRC=s2");
  const std::string fix = fix_of(setup + "; ft-verify -q o2");
  CHECK(contains(fix, "--shard-gib 0.1"));
  must("SRC=s2; " + fix + "; ft-verify o2 --no-smoke --strict; test ! -e o");
}

TEST_CASE_METHOD(Workbench, "after a limit on file size, the fix is one that fits it") {
  must("make-fixture -q llama s");
  const std::string fix = fix_of("ulimit -f 300; ft-checkpoint -q s o");
  CAPTURE(fix);
  CHECK(contains(must("ulimit -f 300; " + fix + "; ft-verify o --no-smoke"),
                 "every byte is verified"));
}

TEST_CASE_METHOD(Workbench,
                 "a file that was broken in the download is reported, and the fix is no repair") {
  const std::string name = GENERATE("tokenizer_config.json", "generation_config.json");
  must("make-fixture -q llama s; echo '{\"a\": 0,}' >s/" + name);
  CHECK(contains(must("ft-checkpoint -q s o"), "json.syntax"));
  CHECK(run("ft-verify -q s").exit_code == 1);
  CHECK(fix_of("ft-verify -q o --no-smoke") ==
        fmt::format("correct {} in an editor", at("o/" + name).string()));
  // Once the download is corrected, a repair does help.
  must("echo '{\"a\": 0}' >s/" + name);
  must(fix_of("ft-verify -q o --no-smoke") + "; ft-verify -q o --no-smoke");
}

TEST_CASE_METHOD(Workbench, "an error that an edit caused is mended by reverting it") {
  must("make-fixture -q llama s; ft-checkpoint -q s o");
  must(GENERATE("true", "rm o/freetoken_checksums.json"));
  must(GENERATE("sed -i s/silu/sylu/ o/config.json",
                "sed -i s/endoftext/endofvext/ o/tokenizer_config.json"));
  must(fix_of("ft-verify -q o --no-smoke") + "; ft-verify -q o --no-smoke --strict");
}

TEST_CASE_METHOD(
    Workbench,
    "a refusal to convert says what is different, and offers a repair where one would do") {
  must("make-fixture -q llama s; cp -r s t; ft-checkpoint -q s o");
  const auto [command, reason] = GENERATE(table<std::string, std::string>({
      {"ft-checkpoint s o --shard-gib 0.0002", "another --shard-gib"},
      {"touch -d @1 t/*; ft-checkpoint t o", "from another source"},
      {"touch -d @1 s/*; ft-checkpoint s o", "changed or downloaded again"},
      {"rm o/*.ftw; ft-checkpoint s o", "no longer whole"},
  }));
  const Outcome outcome = run(command);
  CHECK(contains(outcome.err, reason));
  CHECK(contains(outcome.err, "cannot be served until"));
  const std::string fix = fix_of(command);
  CHECK(contains(fix, "--repair") == (reason == "no longer whole"));
  const Snapshot before = snapshot_of(at("o"));
  must(fix);
  if (reason == "no longer whole") {
    must("ft-checkpoint s o");
  } else {
    CHECK(snapshot_of(at("o")) == before);
    CHECK(differences_from_engine("llama", at("o-2")).empty());
  }
}

TEST_CASE("a fix for thousands of edited files stays short") {
  CHECK(command::revert("o", {"s"}, std::vector<std::string>(2000, "name.txt")).text() ==
        "ft-checkpoint --repair o --model s --revert-all");
}

TEST_CASE_METHOD(Workbench, "a report cannot overwrite the input through another name") {
  must("make-fixture -q llama s; ln s/config.json alias.xml");
  const Snapshot source = snapshot_of(at("s"));
  CHECK(run("ft-verify s --junit alias.xml").exit_code == 2);
  CHECK(snapshot_of(at("s")) == source);

  // A link that is not resolved looks just like a bind mount.
  must("ln -s s mount; mkdir S");
  CHECK(is_within_on_disk(real_file_system(), at("mount/config.json"), at("s")));
  CHECK_FALSE(is_within_on_disk(real_file_system(), at("S/out"), at("s")));
  CaseBlindFileSystem blind;
  CHECK(is_within_on_disk(blind, "/work/s/out", "/work/S"));
  CHECK_FALSE(is_within_on_disk(blind, "/work/t/out", "/work/S"));
}

TEST_CASE_METHOD(Workbench, "a conversion goes on when it can start no thread") {
  // A thread's stack is as large as the main one may grow, so none fits. A sanitized tool does not
  // start at all under such a limit.
  must("make-fixture -q llama s");
  if (run("ulimit -v 400000; ft-checkpoint --version").exit_code != 0) return;
  CHECK(contains(must("ulimit -v 400000; ulimit -s 1000000 || true; ft-checkpoint s o; "
                      "ft-verify o --no-smoke"),
                 "every byte is verified"));
}

TEST_CASE_METHOD(Workbench, "at no moment of a conversion does a verification suggest a download") {
  std::set<std::string> codes;
  WatchedFileSystem watched(real_file_system(), [&](const Call& call) {
    if (!call.is_among(
            {Operation::kCreate, Operation::kWrite, Operation::kRename, Operation::kRemove}))
      return;
    const Report report = verify({.path = at("o"), .depth = Depth::kQuick}).report;
    CHECK_FALSE(contains(text_of(report), "hf download"));
    CHECK(codes_of(report, Severity::kWarning).ends_with("ftw.busy"));
    codes.insert(codes_of(report));
  });
  REQUIRE(
      convert(watched, {.source = fixture_source("llama"), .output = at("o")}, {{}, {.threads = 1}})
          .report.ok());
  CHECK(codes == std::set<std::string>{"", "ftw.unfinished", "source.no_weights"});
}

TEST_CASE_METHOD(Workbench, "an output file that is truncated meanwhile fails the conversion") {
  const Path shard = at("o/freetoken-00000.ftw");
  const Operation moment = GENERATE(Operation::kWrite, Operation::kSync);
  int calls = 0;
  WatchedFileSystem watched(real_file_system(), [&](const Call& call) {
    if (call.path == shard && call.operation == moment && ++calls == 1)
      std::filesystem::resize_file(shard, 0);
  });
  const ConvertOptions options{.source = fixture_source("llama"), .output = at("o")};
  CHECK(codes_of(convert(watched, options, {{}, {.block_bytes = 64 << 10, .threads = 1}}).report) ==
        "io.error");
  REQUIRE(convert(real_file_system(), options, {{}, {.block_bytes = 64 << 10}}).report.ok());
  CHECK(diff(fixture_ftw("llama"), "o").empty());
}

TEST_CASE("characters that XML forbids are escaped") {
  CHECK(printable("m\xEF\xBF\xBE\xEF\xBF\xBF") == R"(m\xef\xbf\xbe\xef\xbf\xbf)");
}

TEST_CASE_METHOD(Workbench, "an output that the tools could not open again is refused") {
  // The shards alone stay within the limit of 100,000 files, and the copied files tip it over.
  must(R"sh(make-fixture -q llama s --sparse --patch '{"config": {"vocab_size": 390000}}'
            ft-checkpoint s o --shard-gib 0.000004 --dry-run --json >plan.json || true)sh");
  const std::size_t files =
      nlohmann::json::parse(read_bytes(at("plan.json")))["plan"]["files"].size();
  must(fmt::format("cd s; seq {} | xargs touch", 100'000 - files));
  CHECK(contains(run("ft-checkpoint s o --shard-gib 0.000004 --include '*' --dry-run").err,
                 "error[limit.exceeded]"));
}

}  // namespace checkpoint::test
