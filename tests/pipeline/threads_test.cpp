// Runs the pipeline with many threads, tiny blocks and a commit after every block, to give
// ThreadSanitizer the most chances to see a race.
#include <cerrno>
#include <utility>

#include "ops/convert/convert.h"
#include "support/catch.h"
#include "support/memory_file_system.h"
#include "support/reports.h"
#include "support/tiny_model.h"
#include "support/watched_file_system.h"

namespace checkpoint::test {

TEST_CASE("eight threads that fail, stop and resume write what one thread writes") {
  MemoryFileSystem fs;
  fs.put_folder("/source", tiny_source());
  const ConvertOptions options{.source = "/source", .output = "/out", .shard_bytes = 1 << 16};
  MemoryFileSystem alone(fs.disk());
  REQUIRE(convert(alone, options, {{}, {.block_bytes = kPageBytes, .threads = 1}}).report.ok());

  const Tuning crowded{.block_bytes = kPageBytes, .threads = 8, .commit_interval = {}};
  for (int round = 0; round < 3; ++round) {
    CAPTURE(round);
    std::atomic<bool> stop = false;
    int writes = 0;
    WatchedFileSystem watched(fs, [&](const Call& call) {
      if (call.operation != Operation::kWrite || extension_of(call.path) != ".ftw") return;
      // Later writes fail too, or the other threads could finish before the first failure is seen.
      if (++writes < 4) return;
      if (round != 1) throw IoError(EIO, "write", call.path);
      stop = true;
    });
    const Report report = convert(watched, options, {{.stop = &stop}, crowded}).report;
    CHECK(codes_of(report) == (round == 1 ? "run.interrupted" : "io.error"));
  }
  REQUIRE(convert(fs, options, {{}, crowded}).report.ok());
  CHECK(fs.snapshot() == alone.snapshot());
}

// Linux reports a lost write to one sync only, so a later one that succeeds proves nothing.
TEST_CASE("after a failed sync no other thread commits to the journal") {
  MemoryFileSystem fs;
  fs.put_folder("/source", tiny_source());
  bool failed = false;
  int later_commits = 0;
  WatchedFileSystem watched(fs, [&](const Call& call) {
    if (failed && call.text() == "write /out/freetoken_resume.log") ++later_commits;
    if (call.text() == "sync /out/freetoken-00000.ftw" && !std::exchange(failed, true)) {
      throw IoError(EIO, "sync", call.path);
    }
  });
  const Tuning crowded{.block_bytes = kPageBytes, .threads = 8, .commit_interval = {}};
  CHECK(codes_of(convert(watched, {.source = "/source", .output = "/out"}, {{}, crowded}).report) ==
        "io.error");
  CHECK(later_commits == 0);
}

TEST_CASE("an exception that nobody expected still ends as a finding") {
  const Job job{.tasks = 20, .make_worker = [] {
                  return [](std::size_t task, Meter& /*meter*/) {
                    if (task == 7) throw std::bad_alloc();
                  };
                }};
  const Finding failure = finding_of(report_of([&] { run_job(job, {}); }), "run.failed");
  CHECK(failure.message == "out of memory");
  CHECK(failure.status == Status::kUnable);
}

}  // namespace checkpoint::test
