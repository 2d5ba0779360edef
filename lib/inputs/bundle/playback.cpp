#include "inputs/bundle/playback.h"

#include <algorithm>
#include <cerrno>

#include "io/files.h"

namespace checkpoint {
namespace {

class RecordedFile : public ReadOnlyFile {
 public:
  RecordedFile(Path path, std::map<std::uint64_t, Excerpt>& excerpts, ReadOnlyFileSystem* live)
      : path_(std::move(path)), excerpts_(excerpts), live_(live) {}

  std::size_t read_at(std::uint64_t offset, MutableBytes into) override {
    Excerpt& excerpt = excerpts_[offset];
    if (excerpt.length < into.size()) {
      if (live_ == nullptr) throw IoError(ENODATA, "find in the bundle this part of", path_);
      excerpt = {into.size(), FileReader(*live_, path_).read_text(offset, into.size())};
    }
    const Bytes known = bytes_of(excerpt.bytes).first(std::min(excerpt.bytes.size(), into.size()));
    std::fill(std::ranges::copy(known, into.begin()).out, into.end(), std::byte{0});
    return into.size();
  }

 private:
  Path path_;
  std::map<std::uint64_t, Excerpt>& excerpts_;
  ReadOnlyFileSystem* live_;
};

// Not thread-safe. That suffices, because only the single-threaded quick checks use it.
class Playback : public ReadOnlyFileSystem {
 public:
  Playback(std::shared_ptr<Recording> recording, ReadOnlyFileSystem* live)
      : recording_(std::move(recording)), live_(live) {}

  std::unique_ptr<ReadOnlyFile> open_to_read(const Path& path, Caching /*caching*/) override {
    return std::make_unique<RecordedFile>(path, recording_->excerpts[path], live_);
  }

  FileInfo info(const Path& path, Links links) override {
    return look_up(recording_->infos, {path, links}, [&] { return live_->info(path, links); });
  }

  std::vector<std::string> list(const Path& directory) override {
    // Add a trailing slash, so that "folder/" and "folder" have the same key.
    return look_up(recording_->listings, (directory / ""), [&] { return live_->list(directory); });
  }

  Path link_target(const Path& link) override {
    return look_up(recording_->link_targets, link, [&] { return live_->link_target(link); });
  }

  Path resolve(const Path& path) override { return path; }

 private:
  template <typename Map, typename Fetch>
  typename Map::mapped_type look_up(Map& results, const typename Map::key_type& key,
                                    const Fetch& fetch) {
    if (const auto known = results.find(key); known != results.end()) return known->second;
    if (live_ == nullptr) return {};
    return results.emplace(key, fetch()).first->second;
  }

  std::shared_ptr<Recording> recording_;
  ReadOnlyFileSystem* live_;
};

}  // namespace

std::shared_ptr<ReadOnlyFileSystem> play_back(std::shared_ptr<Recording> recording,
                                              ReadOnlyFileSystem* live) {
  return std::make_shared<Playback>(std::move(recording), live);
}

}  // namespace checkpoint
