#include <sys/stat.h>
#include <unistd.h>

#include "io/files.h"
#include "support/catch.h"
#include "support/folders.h"
#include "support/reports.h"

namespace checkpoint::test {

TEST_CASE("a FIFO, a folder or a link is not opened where a file should be") {
  const TempDir work;
  REQUIRE(::mkfifo((work / "fifo").c_str(), 0600) == 0);
  write_bytes(work / "folder/file", "text");
  std::filesystem::create_symlink(work / "folder/file", work / "link");
  const auto [name, access] = GENERATE(table<const char*, Access>({{"fifo", Access::kRead},
                                                                   {"fifo", Access::kUpdate},
                                                                   {"folder", Access::kRead},
                                                                   {"link", Access::kUpdate},
                                                                   {"link", Access::kCreate}}));
  const Path path = work / name;
  const Report report =
      report_of([&, how = access] { real_file_system().open(path, how, Caching::kBuffered); });
  CHECK(contains(finding_of(report, "io.error").message, path.native()));
}

TEST_CASE("a file never takes the place of a closed standard stream") {
  const TempDir work;
  const int saved = ::dup(STDERR_FILENO);
  ::close(STDERR_FILENO);
  const OpenFile file(real_file_system(), work / "shard", Access::kCreate);
  const bool printed = ::write(STDERR_FILENO, "progress", 8) > 0;
  ::dup2(saved, STDERR_FILENO);
  ::close(saved);
  CHECK_FALSE(printed);
  CHECK(read_bytes(work / "shard").empty());
}

}  // namespace checkpoint::test
