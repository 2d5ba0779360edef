#include <sys/stat.h>
#include <unistd.h>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "io/files.h"

#include <csignal>
#include <thread>

#include "pipeline/destination.h"
#include "support/catch.h"
#include "support/folders.h"
#include "support/reports.h"
#include "support/tool.h"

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

TEST_CASE("a file system that reports no blocks is not full") {
  Report report;
  check_space(real_file_system(), "/proc/none", 1 << 20, report);
  CHECK(codes_of(report).empty());
  CHECK(codes_of(report, Severity::kNote) == "output.space_unknown");
}

TEST_CASE("a leased file is waited for") {
  const TempDir work;
  write_bytes(work / "file", "content");
  // The kernel tells the holder of a lease with this signal, which would end the process.
  std::signal(SIGIO, SIG_IGN);
  const int holder = ::open((work / "file").c_str(), O_RDWR);
  if (::fcntl(holder, F_SETLEASE, F_WRLCK) != 0)
    WARN("not checked: this file system has no leases");
  const std::jthread server([holder] {
    while (::fcntl(holder, F_GETLEASE) == F_WRLCK) std::this_thread::yield();
    ::close(holder);
  });
  CHECK(read_file(real_file_system(), work / "file", 100) == "content");
}

TEST_CASE("a file is locked through a descriptor that may write, as NFS demands") {
  const TempDir work;
  write_bytes(work / "lock", "");
  const std::unique_ptr<Lock> lock = real_file_system().try_lock(work / "lock");
  // The link of each descriptor has the permissions that it was opened with.
  const std::string modes =
      run_shell(fmt::format("find /proc/{}/fd -lname '*/lock' -printf %M", getpid())).out;
  CHECK(modes.starts_with("lrw"));
}

}  // namespace checkpoint::test
