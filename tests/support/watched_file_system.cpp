#include "support/watched_file_system.h"

#include <algorithm>
#include <array>

namespace checkpoint::test {

bool Call::is_among(std::initializer_list<Operation> operations) const {
  return std::ranges::find(operations, operation) != operations.end();
}

bool Call::is_sync() const { return is_among({Operation::kSync, Operation::kSyncDirectory}); }

std::string_view Call::verb() const {
  static constexpr auto kVerbs = std::to_array<std::string_view>(
      {"open", "create", "read", "write", "resize", "reserve", "clone", "sync", "examine", "list",
       "read the link", "resolve", "measure", "make", "remove", "rename to", "link", "sync",
       "lock"});
  return kVerbs.at(static_cast<std::size_t>(operation));
}

std::string Call::text() const { return std::string(verb()) + " " + path; }

class WatchedFileSystem::WatchedFile : public File {
 public:
  WatchedFile(WatchedFileSystem& fs, std::unique_ptr<File> inner, std::string path, Caching caching)
      : fs_(fs), inner_(std::move(inner)), path_(std::move(path)), caching_(caching) {}

  std::size_t read_at(std::uint64_t offset, MutableBytes into) override {
    return inner_->read_at(offset, into.first(show(Operation::kRead, into.size()).bytes));
  }

  std::size_t write_at(std::uint64_t offset, Bytes bytes) override {
    return inner_->write_at(offset, bytes.first(show(Operation::kWrite, bytes.size()).bytes));
  }

  void resize(std::uint64_t size) override {
    show(Operation::kResize);
    inner_->resize(size);
  }

  void reserve(std::uint64_t size) override {
    show(Operation::kReserve);
    inner_->reserve(size);
  }

  bool clone_from(const std::string& source) override {
    show(Operation::kClone);
    return inner_->clone_from(source);
  }

  void sync() override {
    if (!show(Operation::kSync).skipped) inner_->sync();
  }

 private:
  Call show(Operation operation, std::size_t bytes = 0) {
    return fs_.show({operation, path_, caching_, bytes});
  }

  WatchedFileSystem& fs_;
  std::unique_ptr<File> inner_;
  std::string path_;
  Caching caching_;
};

Call WatchedFileSystem::show(Call call) {
  const std::scoped_lock lock(mutex_);
  watcher_(call);
  return call;
}

std::unique_ptr<File> WatchedFileSystem::open(const std::string& path, Access access,
                                              Caching caching) {
  show({access == Access::kCreate ? Operation::kCreate : Operation::kOpen, path, caching});
  return std::make_unique<WatchedFile>(*this, inner_.open(path, access, caching), path, caching);
}

FileInfo WatchedFileSystem::info(const std::string& path, Links links) {
  show({Operation::kInfo, path});
  return inner_.info(path, links);
}

std::vector<std::string> WatchedFileSystem::list(const std::string& directory) {
  show({Operation::kList, directory});
  return inner_.list(directory);
}

std::string WatchedFileSystem::link_target(const std::string& link) {
  show({Operation::kLinkTarget, link});
  return inner_.link_target(link);
}

std::string WatchedFileSystem::resolve(const std::string& path) {
  show({Operation::kResolve, path});
  return inner_.resolve(path);
}

Volume WatchedFileSystem::volume(const std::string& path) {
  show({Operation::kVolume, path});
  return inner_.volume(path);
}

void WatchedFileSystem::make_directory(const std::string& path) {
  show({Operation::kMakeDirectory, path});
  inner_.make_directory(path);
}

void WatchedFileSystem::remove(const std::string& path) {
  show({Operation::kRemove, path});
  inner_.remove(path);
}

void WatchedFileSystem::rename(const std::string& from, const std::string& to) {
  show({Operation::kRename, to});
  inner_.rename(from, to);
}

bool WatchedFileSystem::hard_link(const std::string& existing, const std::string& name) {
  show({Operation::kHardLink, name});
  return inner_.hard_link(existing, name);
}

std::unique_ptr<Lock> WatchedFileSystem::try_lock(const std::string& path) {
  show({Operation::kLock, path});
  return inner_.try_lock(path);
}

void WatchedFileSystem::sync_directory(const std::string& path) {
  if (!show({Operation::kSyncDirectory, path}).skipped) inner_.sync_directory(path);
}

}  // namespace checkpoint::test
