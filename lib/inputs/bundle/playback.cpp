#include "inputs/bundle/playback.h"

#include <algorithm>
#include <cerrno>

#include "io/files.h"

namespace checkpoint {
namespace {

[[noreturn]] void refuse_write(const Path& path) {
  throw IoError(EROFS, "change the bundle's", path);
}

class RecordedFile : public File {
 public:
  RecordedFile(Path path, std::map<std::uint64_t, Excerpt>& excerpts, FileSystem* live)
      : path_(std::move(path)), excerpts_(excerpts), live_(live) {}

  std::size_t read_at(std::uint64_t offset, MutableBytes into) override {
    Excerpt& excerpt = excerpts_[offset];
    if (excerpt.length < into.size()) {
      if (live_ == nullptr) throw IoError(ENODATA, "find in the bundle this part of", path_);
      excerpt = {into.size(),
                 OpenFile(*live_, path_, Access::kRead).read_text(offset, into.size())};
    }
    const Bytes known = bytes_of(excerpt.bytes).first(std::min(excerpt.bytes.size(), into.size()));
    std::fill(std::ranges::copy(known, into.begin()).out, into.end(), std::byte{0});
    return into.size();
  }

  std::size_t write_at(std::uint64_t /*offset*/, Bytes /*bytes*/) override { refuse_write(path_); }
  void resize(std::uint64_t /*size*/) override { refuse_write(path_); }
  void reserve(std::uint64_t /*size*/) override { refuse_write(path_); }
  bool clone_from(const Path& /*source*/) override { refuse_write(path_); }
  void sync() override {}

 private:
  Path path_;
  std::map<std::uint64_t, Excerpt>& excerpts_;
  FileSystem* live_;
};

// For one thread: only headers are read through it.
class Playback : public FileSystem {
 public:
  Playback(std::shared_ptr<Recording> recording, FileSystem* live)
      : recording_(std::move(recording)), live_(live) {}

  std::unique_ptr<File> open(const Path& path, Access access, Caching /*caching*/) override {
    if (access != Access::kRead) refuse_write(path);
    return std::make_unique<RecordedFile>(path, recording_->excerpts[path], live_);
  }

  FileInfo info(const Path& path, Links links) override {
    return recall(recording_->infos, {path, links}, [&] { return live_->info(path, links); });
  }

  std::vector<std::string> list(const Path& directory) override {
    // "folder/" and "folder" are one.
    return recall(recording_->listings, (directory / "").native(),
                  [&] { return live_->list(directory); });
  }

  Path link_target(const Path& link) override {
    return recall(recording_->link_targets, link.native(),
                  [&] { return live_->link_target(link).string(); });
  }

  Path resolve(const Path& path) override { return path; }
  Volume volume(const Path& /*path*/) override { return {}; }
  void make_directory(const Path& path) override { refuse_write(path); }
  void remove(const Path& path) override { refuse_write(path); }
  void rename(const Path& from, const Path& /*to*/) override { refuse_write(from); }
  bool hard_link(const Path& /*existing*/, const Path& name) override { refuse_write(name); }
  void sync_directory(const Path& /*path*/) override {}
  std::unique_ptr<Lock> try_lock(const Path& path) override { refuse_write(path); }

 private:
  template <typename Map, typename Ask>
  typename Map::mapped_type recall(Map& answers, const typename Map::key_type& question,
                                   const Ask& ask) {
    if (const auto known = answers.find(question); known != answers.end()) return known->second;
    if (live_ == nullptr) return {};
    return answers.emplace(question, ask()).first->second;
  }

  std::shared_ptr<Recording> recording_;
  FileSystem* live_;
};

}  // namespace

std::shared_ptr<FileSystem> play_back(std::shared_ptr<Recording> recording, FileSystem* live) {
  return std::make_shared<Playback>(std::move(recording), live);
}

}  // namespace checkpoint
