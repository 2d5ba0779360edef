// Complete reads and writes, and atomic replacement of files, on top of FileSystem.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"
#include "io/file_system.h"
#include "io/platform.h"

namespace checkpoint {

// Page-aligned, as direct I/O needs, and not initialized.
class AlignedBuffer {
 public:
  explicit AlignedBuffer(std::size_t size);
  [[nodiscard]] MutableBytes bytes() const { return {memory_.get(), size_}; }

 private:
  std::size_t size_;
  platform::Memory memory_;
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
Path temporary_name(std::string_view path);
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

// The folder that holds `path`, resolved. A link that `path` itself is does not count.
Path resolved_parent(ReadOnlyFileSystem& fs, const Path& path);

// Like `is_within`, but also sees through bind mounts, and through other letter case on a file
// system that ignores it.
bool is_within_on_disk(ReadOnlyFileSystem& fs, const Path& path, const Path& folder);
// Whether one of the folders in `name` is a symbolic link, or anything else but a folder.
bool has_linked_parent(ReadOnlyFileSystem& fs, const Path& folder, const std::string& name);
// Whether writing or removing `name`, which was read from a file, can touch nothing outside
// `folder`.
bool may_write_under(ReadOnlyFileSystem& fs, const Path& folder, const std::string& name);

}  // namespace checkpoint
