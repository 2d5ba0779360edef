#include "inputs/bundle/recording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::string_view kFormat = "freetoken_bundle";
constexpr std::uint64_t kVersion = 1;

// One serialized record: a line with a tag and numbers, then a path, then a body. The first two
// numbers are the lengths of the path and the body. The format is not JSON because a path may hold
// any bytes.
struct Record {
  std::string_view tag;
  std::string_view path;
  std::string_view body;
  std::vector<std::uint64_t> numbers;
};

void append(std::string& text, const Record& record) {
  text += fmt::format("{} {} {}", record.tag, record.path.size(), record.body.size());
  for (const std::uint64_t number : record.numbers) text += fmt::format(" {}", number);
  text.append("\n").append(record.path).append("\n").append(record.body).append("\n");
}

Record take_record(std::string_view& text, const std::string& file) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), kPageBytes));
  const std::vector<std::string_view> words = split(line, ' ');
  Record record{words.front()};
  for (const std::string_view word : std::span(words).subspan(1)) {
    const std::optional<std::uint64_t> number = parse_number(word);
    if (!number) refuse_bundle(file, "it holds something other than a bundle's records");
    record.numbers.push_back(*number);
  }
  const std::vector<std::uint64_t>& sizes = record.numbers;
  if (sizes.size() < 2 || sizes[0] > text.size() || sizes[1] > text.size() ||
      line.size() + sizes[0] + sizes[1] + 3 > text.size()) {
    refuse_bundle(file, "a record is cut short, or it is no bundle");
  }
  record.path = text.substr(line.size() + 1, sizes[0]);
  record.body = text.substr(line.size() + sizes[0] + 2, sizes[1]);
  text.remove_prefix(line.size() + sizes[0] + sizes[1] + 3);
  record.numbers.erase(record.numbers.begin(), record.numbers.begin() + 2);
  return record;
}

bool add_record(Recording& recording, const Record& record) {
  const std::string path(record.path);
  const std::vector<std::uint64_t>& numbers = record.numbers;
  if (record.tag == "stat" || record.tag == "lstat") {
    if (numbers.size() != 4 || numbers[0] > static_cast<std::uint64_t>(FileType::kOther) ||
        numbers[1] > limit::kBytes)
      return false;
    recording.infos[{path, record.tag == "stat" ? Links::kFollow : Links::kKeep}] = {
        .type = static_cast<FileType>(numbers[0]),
        .size = numbers[1],
        .device = numbers[2],
        .inode = numbers[3]};
  } else if (record.tag == "time") {
    const auto known = recording.infos.find({path, Links::kFollow});
    if (numbers.size() != 1 || !std::in_range<std::int64_t>(numbers[0]) ||
        known == recording.infos.end())
      return false;
    known->second.modified_ns = static_cast<std::int64_t>(numbers[0]);
  } else if (record.tag == "list") {
    std::vector<std::string>& names = recording.listings[path];
    for (const std::string_view name : split(record.body, '/')) {
      if (!name.empty()) names.emplace_back(name);
    }
  } else if (record.tag == "link") {
    recording.link_targets[path] = record.body;
  } else if (record.tag == "read") {
    if (numbers.size() != 2 || numbers[0] > limit::kBytes || numbers[1] > limit::kBytes)
      return false;
    recording.excerpts[path][numbers[0]] = {numbers[1], std::string(record.body)};
  }
  return true;
}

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

void refuse_bundle(const std::string& file, std::string_view cause) {
  fail(code::kBundleDamaged,
       {.message = fmt::format("{} cannot be read as a bundle: {}", file, cause),
        .files = {file},
        .fix = "make it again, with ft-inspect FOLDER --bundle FILE"});
}

std::string serialize_recording(const Recording& recording) {
  std::string text;
  append(text, {kFormat, recording.subject, "", {kVersion}});
  for (const auto& [path, names] : recording.listings)
    append(text, {"list", path, joined(names, "/")});
  for (const auto& [key, info] : recording.infos) {
    append(text, {key.second == Links::kFollow ? "stat" : "lstat",
                  key.first,
                  "",
                  {static_cast<std::uint64_t>(info.type), info.size, info.device, info.inode}});
    // A record of its own, because older readers refuse a `stat` with a fifth number.
    if (key.second == Links::kFollow && info.is_file() && info.modified_ns > 0)
      append(text, {"time", key.first, "", {static_cast<std::uint64_t>(info.modified_ns)}});
  }
  for (const auto& [path, target] : recording.link_targets) append(text, {"link", path, target});
  for (const auto& [path, excerpts] : recording.excerpts) {
    for (const auto& [offset, excerpt] : excerpts)
      append(text, {"read", path, excerpt.bytes, {offset, excerpt.length}});
  }
  return text;
}

Recording parse_recording(std::string_view text, const std::string& file) {
  const Record first = take_record(text, file);
  if (first.tag != kFormat || first.numbers.empty())
    refuse_bundle(file, "it is some other zstd file");
  if (first.numbers.front() != kVersion) {
    fail(code::kUnsupportedFormat,
         {.message = fmt::format("{} is a bundle of a newer release", file),
          .files = {file},
          .fix = "use a newer release of these tools"});
  }
  Recording recording{Path(first.path)};
  while (!text.empty()) {
    if (!add_record(recording, take_record(text, file)))
      refuse_bundle(file, "a record is malformed");
  }
  return recording;
}

std::shared_ptr<ReadOnlyFileSystem> play_back(std::shared_ptr<Recording> recording,
                                              ReadOnlyFileSystem* live) {
  return std::make_shared<Playback>(std::move(recording), live);
}

}  // namespace checkpoint
