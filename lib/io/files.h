// Complete reads and writes, and atomic replacement of files, on top of FileSystem.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"
#include "io/file_system.h"

namespace checkpoint {

// Page-aligned, as direct I/O needs, and not initialized.
class AlignedBuffer {
 public:
  explicit AlignedBuffer(std::size_t size);
  [[nodiscard]] MutableBytes bytes() const { return {memory_.get(), size_}; }

 private:
  std::size_t size_;
  std::unique_ptr<std::byte, decltype(&std::free)> memory_;
};

// FileReader and OpenFile retry short and interrupted transfers. If the file system refuses direct
// I/O, at open or at the first transfer, they reopen the file for buffered I/O. Reopening is not
// thread-safe, so only an instance made with Caching::kBuffered may be shared between threads.
class FileReader {
 public:
  FileReader(ReadOnlyFileSystem& fs, Path path, Caching caching = Caching::kBuffered);

  // Reads at least `needed` bytes and up to into.size(). Throws io.changed if the file ends first.
  void read(std::uint64_t offset, MutableBytes into, std::size_t needed);
  std::string read_text(std::uint64_t offset, std::size_t bytes);
  void expect(std::uint64_t offset, std::uint64_t bytes) { file_->expect(offset, bytes); }

  [[nodiscard]] const Path& path() const { return path_; }

 private:
  void open();

  ReadOnlyFileSystem* fs_;
  Path path_;
  Caching caching_;
  std::unique_ptr<ReadOnlyFile> file_;
};

// A file to write, resize or sync.
class OpenFile {
 public:
  OpenFile(FileSystem& fs, Path path, Access access, Caching caching = Caching::kBuffered);

  void write(std::uint64_t offset, Bytes bytes);
  File* operator->() const { return file_.get(); }

 private:
  void open();

  FileSystem* fs_;
  Path path_;
  Access access_;
  Caching caching_;
  std::unique_ptr<File> file_;
};

[[noreturn]] void fail_changed(const Path& path);

// Throws limit.exceeded for a file of more than `most` bytes.
std::string read_file(ReadOnlyFileSystem& fs, const Path& path, std::uint64_t most);
Json read_json(ReadOnlyFileSystem& fs, const Path& path);

bool has_byte_order_mark(ReadOnlyFileSystem& fs, const Path& path);

// `name` with `suffix`, and then with a number too if a file in `folder` has that name.
std::string unused_name(ReadOnlyFileSystem& fs, const Path& folder, const std::string& name,
                        std::string_view suffix);
// The first of NAME-2, NAME-3 and so on that is not taken. The number goes before `extension`.
Path unused_sibling(ReadOnlyFileSystem& fs, const Path& path, const std::string& extension = {});

// Where `path` is written before it is complete.
Path temporary_name(const Path& path);
// Replaces the file atomically: after a crash it has either its old content or all of the new. On
// return the new content is durable.
void publish_file(FileSystem& fs, const Path& path, std::string_view content);
// The same, for content that `write` puts into the new, empty file.
void publish_file(FileSystem& fs, const Path& path, const std::function<void(OpenFile&)>& write);
// The same, by way of `temporary`, which must not exist.
void publish_file(FileSystem& fs, const Path& path, const Path& temporary,
                  const std::function<void(OpenFile&)>& write);

// Like `mkdir -p` for an absolute `path`, and syncs the parent of each folder.
void make_directories(FileSystem& fs, const Path& path);
// `path` itself or its nearest ancestor that exists.
Path nearest_existing(ReadOnlyFileSystem& fs, Path path);

// Whether `relative`, an untrusted name read from a file, stays within any folder that it is joined
// to. This looks only at the text, not at symbolic links.
bool stays_inside(std::string_view relative);
// Whether `path` is `folder` or lies below it. Both paths must be resolved.
bool is_within(const Path& path, const Path& folder);

// Like `is_within`, but also sees through bind mounts, and through other letter case on a file
// system that ignores it.
bool lies_within(ReadOnlyFileSystem& fs, const Path& path, const Path& folder);

// Like `stays_inside`, but also requires that `name` is normalized and that none of its parent
// folders is a symbolic link.
bool is_really_inside(ReadOnlyFileSystem& fs, const Path& folder, const std::string& name);

}  // namespace checkpoint
