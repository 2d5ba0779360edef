#include "support/mishaps.h"

#include "checkpoint/inspect.h"
#include "checkpoint/verify.h"
#include "support/catch.h"
#include "support/manifest.h"
#include "support/reports.h"
#include "support/tool.h"

namespace checkpoint::test {
namespace {

Report verify_at(const Path& path, Depth depth) {
  return verify({.path = path, .depth = depth}).report;
}

}  // namespace

TEST_CASE("each mishap gets its finding, in a bundle too, and the fix mends it as printed") {
  const Mishap mishap = GENERATE(from_range(mishaps()));
  const TempDir work;
  const Converted directory(mishap.fixture, work / "it's $(a) folder");
  const Snapshot source = snapshot_of(directory.source);
  mishap.apply(directory);
  const Snapshot damaged = snapshot_of(directory.folder);

  const Report report = verify_at(directory.folder, Depth::kContent);
  const std::string text = text_of(report);
  CAPTURE(mishap.name, text);
  CHECK(codes_of(report) == mishap.codes);
  CHECK(report.status() == Status::kDamaged);
  for (const std::string& part : mishap.expected_text) CHECK(contains(text, part));
  CHECK(contains(text, "no PLE shards found") == (mishap.codes == "ple.no_shards"));
  CHECK(contains(text, "contiguous") == contains(mishap.codes, "ple.non_contiguous"));

  if (contains(mishap.name, "lost")) CHECK(status_of(report, "checksums") == "skipped");

  const Report quick = verify_at(directory.folder, Depth::kQuick);
  CHECK(mishap.codes.starts_with(codes_of(quick)));
  CHECK((codes_of(quick) != mishap.codes) == mishap.needs_full_check);
  REQUIRE(inspect({.path = directory.folder, .bundle = work / "bundle"}).report.ok());
  CHECK(text_of(verify_at(work / "bundle", Depth::kQuick)) == text_of(quick));
  REQUIRE(snapshot_of(directory.folder) == damaged);

  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::kError) continue;
    const Outcome fixed = run_shell(finding.fix);
    CAPTURE(fixed.all());
    CHECK(fixed.exit_code == 0);
  }
  const Report after = verify_at(directory.folder, Depth::kContent);
  CAPTURE(text_of(after));
  REQUIRE(after.ok());
  CHECK(differences_from_engine(mishap.fixture, directory.folder).empty());
  CHECK(read_bytes(directory / "config.json") == read_bytes(directory.source / "config.json"));
  CHECK(snapshot_of(directory.source) == source);
}

}  // namespace checkpoint::test
