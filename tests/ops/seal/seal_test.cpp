#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"
#include "support/workbench.h"

namespace checkpoint::test {

TEST_CASE_METHOD(Workbench,
                 "a seal shows later damage, is mended like any checksum, and says what it is") {
  must("make-fixture -q qwen4-nvfp4 s; ft-checkpoint -q s o");
  edit_ftw(at("o"));
  must("cp -r o other");
  CHECK(run("ft-verify o --no-smoke --strict").exit_code == 1);
  must("ft-checkpoint --seal o");
  const std::string verdict = must("ft-verify o --no-smoke --strict");
  CHECK(contains(verdict, "OK as far as checked"));
  CHECK(json_at(must("ft-verify o --no-smoke --json"), "/verified_bytes") == "sealed");
  CHECK(contains(must("ft-verify o --no-smoke --source s"), "OK: every byte is verified"));

  const Snapshot sealed = snapshot_of(at("o"));
  CHECK(contains(must("ft-checkpoint --seal o"), "already has checksums"));
  must("flip o/" + std::string(GENERATE("freetoken-00000.ftw", "model-plefp8-00002.safetensors")));
  CHECK(contains(run("ft-verify o --no-smoke").out, "error[content.damaged]"));
  CHECK(run("ft-checkpoint --seal o").exit_code == 1);
  const std::string source = GENERATE("other", "s");
  must("ft-checkpoint --repair o --model " + source +
       "; diff -r o other -x freetoken_checksums.json");
  CHECK((snapshot_of(at("o")) == sealed) == (source == "other"));
  CHECK(json_at(must("ft-verify o --no-smoke --json"), "/grounds") ==
        (source == "s" ? "download" : "sealed"));
}

TEST_CASE_METHOD(Workbench,
                 "what fails the verification is not sealed, and a seal excuses nothing") {
  must(R"sh(make-fixture -q llama s; ft-checkpoint -q s o; rm o/freetoken_checksums.json
            dd if=/dev/zero of=o/freetoken-00000.ftw bs=64k count=9 conv=notrunc status=none)sh");
  const Snapshot before = snapshot_of(at("o"));
  CHECK(contains(run("ft-checkpoint --seal o").err, "error[values.zeros]"));
  CHECK(snapshot_of(at("o")) == before);
  must("ft-checkpoint --seal o --allow values.zeros");
  CHECK(contains(run("ft-verify o --no-smoke").out, "error[values.zeros]"));
  CHECK(run("ft-checkpoint --seal s").exit_code == 2);
}

TEST_CASE_METHOD(Workbench, "a directory that lacks weights is not sealed, whatever is allowed") {
  must("make-fixture -q qwen4-nvfp4 s; ft-checkpoint -q s o; rm o/freetoken_checksums.json");
  must(GENERATE("rm o/freetoken-00000.ftw", "truncate -s -4096 o/freetoken-00000.ftw",
                "rm o/model-plefp8-00002.safetensors"));
  const std::string seal =
      "ft-checkpoint --seal o --allow file.missing --allow file.short --allow ple.non_contiguous";
  CHECK(contains(run(seal).err, "cannot be sealed"));
  CHECK(run("test -e o/freetoken_checksums.json").exit_code == 1);
}

}  // namespace checkpoint::test
