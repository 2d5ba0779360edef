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
  std::string path;  // for a rename or a hard link, the new name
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

  std::unique_ptr<File> open(const std::string& path, Access access, Caching caching) override;
  FileInfo info(const std::string& path, Links links) override;
  std::vector<std::string> list(const std::string& directory) override;
  std::string link_target(const std::string& link) override;
  std::string resolve(const std::string& path) override;
  Volume volume(const std::string& path) override;
  void make_directory(const std::string& path) override;
  void remove(const std::string& path) override;
  void rename(const std::string& from, const std::string& to) override;
  bool hard_link(const std::string& existing, const std::string& name) override;
  void sync_directory(const std::string& path) override;
  std::unique_ptr<Lock> try_lock(const std::string& path) override;

 private:
  class WatchedFile;

  Call show(Call call);

  FileSystem& inner_;
  Watcher watcher_;
  std::mutex mutex_;
};

}  // namespace checkpoint::test
