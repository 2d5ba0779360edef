#include "io/source_file.h"

namespace checkpoint {

SourceFile::SourceFile(ReadOnlyFileSystem& fs, Path path, const FileInfo& info)
    : fs_(&fs), path_(std::move(path)), info_(info), version_(fs.version(path_, info)) {}

FileReader SourceFile::open(Caching caching) const {
  FileReader reader(*fs_, path_, caching);
  require_unchanged();  // after opening, or the file could be replaced in between
  return reader;
}

void SourceFile::require_unchanged() const {
  if (fs_->version(path_, fs_->info(path_, Links::kFollow)) != version_) fail_changed(path_);
}

bool read_until_confirmed(bool is_remote, const std::function<bool()>& read_and_test) {
  constexpr int kMostFetches = 5;
  for (int left = is_remote ? kMostFetches : 1; left > 0; --left) {
    if (read_and_test()) return true;
  }
  return false;
}

}  // namespace checkpoint
