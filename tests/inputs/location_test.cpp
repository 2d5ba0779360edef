// Every tool must agree on what a folder is.
#include "checkpoint/convert.h"
#include "checkpoint/inspect.h"
#include "checkpoint/pack.h"
#include "checkpoint/repair.h"
#include "checkpoint/verify.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/folders.h"
#include "support/mishaps.h"
#include "support/reports.h"

namespace checkpoint::test {

TEST_CASE("with its index deleted, an FTW directory is still known as one by every tool") {
  const TempDir work;
  // This fixture's table is packed into ple-table-00000.safetensors, a name that only a converter
  // uses.
  const Converted directory("qwen4-bf16", work / "ftw");
  directory.remove({"freetoken_weight.json"});
  const bool only_the_table_is_left = GENERATE(false, true);
  for (const auto& [name, digest] : snapshot_of(directory.folder)) {
    if (only_the_table_is_left && name.starts_with("freetoken")) directory.remove({name});
  }
  if (GENERATE(false, true)) directory.copy_from_source({"model.safetensors.index.json"});
  const std::string path = directory.folder;

  const VerifyResult verified = verify({.path = path, .depth = Depth::kQuick});
  CHECK(verified.kind == "ftw");
  CHECK(contains(finding_of(verified.report, "ftw.no_index").fix, "--repair"));
  CHECK(inspect({.path = path}).inspection.value().kind == "ftw");
  CHECK(codes_of(convert({.source = path, .output = work / "other"}).report) == "source.is_ftw");
  CHECK(codes_of(convert({.source = directory.source, .output = path}).report) == "output.exists");
  CHECK(pack_table({.source = path, .output = work / "table.gguf"}).plan.value().table.home ==
        TableHome::kFtw);
  CHECK(codes_of(
            repair({.directory = path, .source = directory.source, .table_only = true}).report) ==
        "ftw.no_index");
  CHECK(repair({.directory = path, .source = directory.source}).report.ok());
  CHECK(verify({.path = path, .depth = Depth::kContent, .strict = true}).report.ok());
}

TEST_CASE("a whole download with a stray file of a converter is a download to every tool") {
  const TempDir work;
  const Path download = copy_folder(fixture_source("qwen2"), work / "download");
  write_bytes(download / "freetoken-00000.ftw", "left by a conversion into this folder");
  const Snapshot before = snapshot_of(download);

  CHECK(verify({.path = download, .depth = Depth::kQuick}).kind == "download");
  CHECK(inspect({.path = download}).inspection.value().kind == "download");
  CHECK(convert({.source = download, .output = work / "ftw"}).report.ok());
  CHECK(codes_of(convert({.source = fixture_source("qwen2"), .output = download, .force = true})
                     .report) == "output.foreign");
  CHECK(codes_of(repair({.directory = download, .source = fixture_source("qwen2")}).report) ==
        "usage.invalid");
  CHECK(snapshot_of(download) == before);
}

}  // namespace checkpoint::test
