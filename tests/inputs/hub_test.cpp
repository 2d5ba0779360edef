#include <fmt/core.h>
#include <openssl/sha.h>

#include <array>

#include "base/text.h"
#include "checkpoint/convert.h"
#include "checkpoint/repair.h"
#include "checkpoint/verify.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/manifest.h"
#include "support/reports.h"
#include "support/tool.h"

namespace checkpoint::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
constexpr const char* kWeights = "model-00002-of-00003.safetensors";

// The Hub's hash of a file: SHA-256 for large files, and git's blob SHA-1 for the others.
std::string etag_of(const Path& file) {
  const std::string content = read_bytes(file);
  if (file.extension() == ".safetensors") return sha256_of(content);
  const std::string blob = fmt::format("blob {}{}{}", content.size(), '\0', content);
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(blob.data()), blob.size(), digest.data());
  return to_hex(digest);
}

// Lays out a cache as `hf download acme/tiny` does. Returns the snapshot's folder.
Path cached(const Path& cache) {
  const Path repository = cache / "models--acme--tiny";
  Path snapshot = repository / "snapshots" / kCommit;
  write_bytes(repository / "refs/main", kCommit);
  fs::create_directories(snapshot);
  for (const Path& file : fs::directory_iterator(fixture_source("qwen2"))) {
    write_bytes(repository / "blobs" / etag_of(file), read_bytes(file));
    fs::create_symlink("../../blobs/" + etag_of(file), snapshot / file.filename());
  }
  return snapshot;
}

// Lays out a folder as `hf download acme/tiny --local-dir` does.
Path in_local_folder(const Path& folder) {
  for (const Path& file : fs::directory_iterator(fixture_source("qwen2"))) {
    write_bytes(folder / ".cache/huggingface/download" / (file.filename().string() + ".metadata"),
                fmt::format("{}\n{}\n1766000000.5\n", kCommit, etag_of(file)));
  }
  return copy_folder(fixture_source("qwen2"), folder);
}

}  // namespace

TEST_CASE("org/name is found in the cache, and the output records where it came from") {
  const TempDir work;
  cached(work / "hub");
  const std::string start = fmt::format(
      "cd {0} && unset HF_HUB_CACHE HUGGINGFACE_HUB_CACHE && HF_HOME={0} ft-checkpoint ",
      work.path().string());
  REQUIRE(run_shell(start + "acme/tiny out --check-source").exit_code == 0);
  CHECK(differences_from_engine("qwen2", work / "out").empty());
  CHECK_FALSE(fs::is_symlink(work / "out/config.json"));
  const std::string index = read_bytes(work / "out/freetoken_weight.json");
  CHECK(json_at(index, "/source_repository") == "acme/tiny");
  CHECK(json_at(index, "/source_revision") == kCommit);

  const Outcome absent = run_shell(start + "acme/other out2");
  CHECK(absent.exit_code == 2);
  CHECK(contains(absent.err, "fix: hf download acme/other\n"));
}

TEST_CASE("the Hub's hashes show a flipped bit that headers cannot") {
  const TempDir work;
  const Path folder = GENERATE(cached, in_local_folder)(work / "download");
  CHECK(status_of(verify({.path = folder}).report, "hashes") == "passed");
  write_bytes(folder / "config.json", read_bytes(folder / "config.json") + "\n");
  CHECK(codes_of(verify({.path = folder}).report, Severity::kWarning) == "file.edited");

  flip_bit(folder / kWeights, 100'000);
  CHECK(verify({.path = folder, .depth = Depth::kQuick}).report.ok());
  const Finding finding = finding_of(verify({.path = folder}).report, "file.hash_mismatch");
  CHECK(finding.files == std::vector<std::string>{kWeights});
  CHECK(contains(finding.fix, fmt::format("{} --revision {}", kWeights, kCommit)));
  CHECK(
      codes_of(convert({.source = folder, .output = work / "out", .check_source = true}).report) ==
      "file.hash_mismatch");
  CHECK_FALSE(fs::exists(work / "out"));
}

TEST_CASE("a download without stored hashes is not called checked") {
  CHECK(status_of(verify({.path = fixture_source("qwen2")}).report, "hashes") == "skipped");
}

TEST_CASE("a removed blob and an interrupted one are told apart") {
  const TempDir work;
  const Path snapshot = cached(work.path());
  const Path blob = fs::canonical(snapshot / kWeights);
  fs::remove(blob);
  CHECK(codes_of(verify({.path = snapshot}).report) == "file.broken_link");
  fs::remove(snapshot / kWeights);
  write_bytes(blob.string() + ".incomplete", "part");
  CHECK(codes_of(verify({.path = snapshot}).report) == "file.unfinished");
}

TEST_CASE("a download that fails its hashes does not overwrite a directory without checksums") {
  const TempDir work;
  const Path download = in_local_folder(work / "download");
  const Path folder = copy_folder(fixture_ftw("qwen2"), work / "ftw");
  edit_ftw(folder);
  const Snapshot before = snapshot_of(folder);
  flip_bit(download / kWeights, 100'000);
  CHECK(codes_of(repair({.directory = folder, .source = download}).report) == "file.hash_mismatch");
  CHECK(snapshot_of(folder) == before);
  fs::remove_all(download / ".cache");
  CHECK(codes_of(repair({.directory = folder, .source = download, .dry_run = true}).report,
                 Severity::kWarning) == "repair.unconfirmed");
}

}  // namespace checkpoint::test
