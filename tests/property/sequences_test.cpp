// Several kinds of damage at once, mended by pasting the printed fixes. A failure names its seed.
#include <algorithm>

#include "base/text.h"
#include "checkpoint/convert.h"
#include "checkpoint/verify.h"
#include "durability/scenarios.h"
#include "support/catch.h"
#include "support/dice.h"
#include "support/edits.h"
#include "support/manifest.h"
#include "support/reports.h"
#include "support/tiny_model.h"
#include "support/workbench.h"

namespace checkpoint::test {
namespace {

constexpr int kMostFixes = 8;

void damage_at_random(Dice& dice, const Path& folder) {
  std::vector<Path> files;
  for (const auto& [name, digest] : snapshot_of(folder)) files.push_back(folder / name);
  const auto pick = [&] { return files[dice.between(0, files.size() - 1)]; };
  const Path path = pick();
  const std::uint64_t size = std::filesystem::file_size(path);
  switch (dice.between(0, 6)) {
    case 0:
      if (size > 0)
        flip_bit(path, dice.between(0, size - 1), static_cast<unsigned>(dice.between(0, 7)));
      break;
    case 1:
      std::filesystem::resize_file(path, dice.between(0, size));
      break;
    case 2:
      write_bytes(path, read_bytes(path) + "more");
      break;
    case 3:
      std::filesystem::remove(path);
      break;
    case 4:
      std::filesystem::remove(folder / "freetoken_weight.json");
      break;
    case 5:
      std::filesystem::remove(folder / "freetoken_checksums.json");
      break;
    default: {
      const Path other = pick();
      const std::string bytes = read_bytes(path);
      write_bytes(path, read_bytes(other));
      write_bytes(other, bytes);
    }
  }
}

// The engine finds a table's tensors by the end of their names, so a changed prefix is no damage.
Manifest served_manifest(const Path& folder) {
  Manifest manifest;
  for (const std::string& line : manifest_of(folder))
    manifest.insert(contains(line, " table ") ? line.substr(line.find(".ple.")) : line);
  return manifest;
}

// The fix of the first error, or else of the first warning; empty if there is none.
std::string next_fix(const Path& folder, const Path& source) {
  VerifyOptions options{.path = folder, .depth = Depth::kContent};
  VerifyResult result = verify(options);
  if (result.report.ok() && result.verified_bytes != VerifiedBytes::kAll) {
    options.source = source;
    result = verify(options);
  }
  std::vector<Finding>& findings = result.report.findings;
  std::erase_if(findings, [](const Finding& finding) {
    return finding.severity != Severity::kError && finding.fix.empty();
  });
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  return findings.empty() || findings.front().severity == Severity::kNote ? ""
                                                                          : findings.front().fix;
}

}  // namespace

TEST_CASE(
    "whatever befalls a directory, its fixes end in the right bytes, and trust can be undone") {
  const auto seed = GENERATE(range<std::uint64_t>(0, is_exhaustive() ? 600 : 60));
  Dice dice(seed);
  const Workbench bench;
  const Path folder = bench.at("o");
  const Path source = copy_folder(tiny_source(), bench.at("s"));
  REQUIRE(convert({.source = source, .output = folder, .shard_bytes = dice.between(8, 80) << 12})
              .report.ok());
  if (dice.between(0, 3) == 0) edit_ftw(folder);
  const Manifest whole = served_manifest(folder);
  for (std::uint64_t left = dice.between(1, 4); left > 0; --left) damage_at_random(dice, folder);

  std::string log;
  for (int step = 0; step < kMostFixes; ++step) {
    const std::string fix = next_fix(folder, source);
    if (fix.empty()) break;
    const Snapshot before = snapshot_of(folder);
    const std::string command = "SRC=s; " + fix;
    const std::string output = bench.run(command).all();
    log += fix + "\n" + output;
    CAPTURE(seed, log);
    if (!contains(output, "repair.unconfirmed")) continue;
    // What had no checksum was replaced without proof, so all of it must come back.
    bench.must("ft-checkpoint --undo o");
    if (contains(output, "none yet")) CHECK(snapshot_of(folder) == before);
    log += bench.run(command).all();
  }
  CAPTURE(seed, log);
  REQUIRE(next_fix(folder, source).empty());
  CHECK(differences(whole, served_manifest(folder)).empty());
  CHECK(read_bytes(folder / "config.json") == read_bytes(source / "config.json"));
  CHECK(snapshot_of(source) == snapshot_of(tiny_source()));
}

}  // namespace checkpoint::test
