#include "formats/ftw/journal.h"

#include <algorithm>
#include <cerrno>

#include "ops/convert/convert.h"
#include "support/catch.h"
#include "support/memory_file_system.h"
#include "support/reports.h"
#include "support/tiny_model.h"
#include "support/watched_file_system.h"

namespace checkpoint::test {
namespace {

constexpr const char* kJournalPath = "/out/freetoken_resume.log";

// A run that wrote all its data, and died before its checksums.
struct AlmostDone {
  AlmostDone() {
    fs.put_folder("/source", tiny_source());
    MemoryFileSystem undisturbed(fs.disk());
    REQUIRE(run(undisturbed).report.ok());
    finished = undisturbed.snapshot();
    WatchedFileSystem dying(fs, [](const Call& call) {
      if (contains(call.path, "checksums")) throw IoError(EIO, call.verb(), call.path);
    });
    REQUIRE(codes_of(run(dying).report) == "io.error");
    text = fs.get(kJournalPath);
  }

  static ConvertResult run(FileSystem& on) {
    return convert(on, {.source = "/source", .output = "/out"}, {{}, {.block_bytes = 1 << 16}});
  }

  MemoryFileSystem fs;
  Snapshot finished;
  std::string text;
};

std::size_t lines_read(std::string_view text) {
  const Journal journal = parse_journal(text, "journal");
  return (journal.header.plan.empty() ? 0 : 1) + journal.blocks.size();
}

std::size_t newlines_in(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count(text, '\n'));
}

}  // namespace

TEST_CASE_METHOD(AlmostDone, "a journal that is cut or altered at any byte ends at that line") {
  REQUIRE(newlines_in(text) > 5);
  for (std::size_t place = 0; place < text.size(); ++place) {
    CAPTURE(place);
    // A line that lacks only its newline is whole.
    REQUIRE(lines_read(text.substr(0, place)) == newlines_in(text.substr(0, place + 1)));
    std::string altered = text;
    altered[place] ^= 4;
    REQUIRE(lines_read(altered) == newlines_in(text.substr(0, place)));
  }
}

TEST_CASE_METHOD(AlmostDone, "a run goes on from wherever its journal ends") {
  std::uint64_t resumed_before = 0;
  for (std::size_t end = text.find('\n'); end != std::string::npos;
       end = text.find('\n', end + 1)) {
    MemoryFileSystem cut(fs.disk());
    cut.put(kJournalPath, text.substr(0, end + 20));
    const ConvertResult result = run(cut);
    REQUIRE(result.report.ok());
    CHECK((result.plan->resumed_bytes > resumed_before) == (end != text.find('\n')));
    resumed_before = result.plan->resumed_bytes;
    CHECK(cut.snapshot() == finished);
  }
}

TEST_CASE_METHOD(AlmostDone, "a journal without its first line cannot be resumed") {
  fs.put(kJournalPath, text.substr(1));
  CHECK(codes_of(run(fs).report) == "output.exists");
}

TEST_CASE_METHOD(AlmostDone, "a journal's blocks that the plan does not have are passed over") {
  const Journal journal = parse_journal(text, "journal");
  fs.put(kJournalPath, journal_line(journal.header) +
                           journal_lines({{999, 0, {Digest()}}, {0, 999, {Digest()}}, {0, 0, {}}}));
  CHECK(run(fs).plan->resumed_bytes == 0);
  CHECK(fs.snapshot() == finished);
}

TEST_CASE_METHOD(AlmostDone, "a journal of a later release is not guessed at") {
  const std::string header = R"({"format":"freetoken_resume","version":4})";
  fs.put(kJournalPath, hex_digest_of(header) + " " + header + "\n");
  CHECK(codes_of(run(fs).report) == "unsupported.format");
}

}  // namespace checkpoint::test
