// Shows each call to a watcher before passing it on, so that a test can count, fail or alter it.
#pragma once

#include <functional>
#include <mutex>

#include "io/file_system.h"

namespace checkpoint::test {

// clang-format off
enum class Operation {
  kOpen, kCreate, kRead, kWrite, kResize, kReserve, kClone, kSync, kInfo, kList, kLinkTarget,
  kResolve, kVolume, kMakeDirectory, kRemove, kRename, kHardLink, kSyncDirectory, kLock,
};
// clang-format on

struct Call {
  Operation operation = Operation::kInfo;
  Path path;  // for a rename or a hard link, the new name
  Caching caching = Caching::kBuffered;
  std::size_t bytes = 0;  // the size of a read or a write; the watcher may lower it
  bool skipped = false;   // the watcher may set this to make a sync do nothing

  [[nodiscard]] bool is_among(std::initializer_list<Operation> operations) const;
  [[nodiscard]] bool is_sync() const;
  [[nodiscard]] std::string_view verb() const;
  [[nodiscard]] std::string text() const;
};

// A watcher may throw to fail the call. It never runs on two threads at once.
using Watcher = std::function<void(Call&)>;

class WatchedFileSystem : public FileSystem {
 public:
  WatchedFileSystem(FileSystem& inner, Watcher watcher)
      : inner_(inner), watcher_(std::move(watcher)) {}

  std::unique_ptr<File> open(const Path& path, Access access, Caching caching) override;
  FileInfo info(const Path& path, Links links) override;
  std::vector<std::string> list(const Path& directory) override;
  Path link_target(const Path& link) override;
  Path resolve(const Path& path) override;
  Volume volume(const Path& path) override;
  void make_directory(const Path& path) override;
  void remove(const Path& path) override;
  void rename(const Path& from, const Path& to) override;
  bool hard_link(const Path& existing, const Path& name) override;
  void sync_directory(const Path& path) override;
  std::unique_ptr<Lock> try_lock(const Path& path) override;

 private:
  class WatchedFile;

  Call show(Call call);

  FileSystem& inner_;
  Watcher watcher_;
  std::mutex mutex_;
};

}  // namespace checkpoint::test
