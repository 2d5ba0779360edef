// A download that --move is emptying, as it was before. A weight file that is gone is answered for
// by a bundle in the output, which holds its header, so that a rerun comes to the same plan. So are
// the Hub's records, should they be lost.
#pragma once

#include <map>

#include "inputs/bundle/bundle.h"

namespace checkpoint {

class MovedDownload : public ReadOnlyFileSystem {
 public:
  // `record` is absent before the first run.
  MovedDownload(ReadOnlyFileSystem& disk, Path folder, std::optional<Bundle> record)
      : disk_(disk), folder_(std::move(folder)), record_(std::move(record)) {}

  // From now on the file is known by its hash, and not by its time. So it may be deleted, or
  // downloaded again, without changing the plan's identity.
  void set_hash(const Path& path, std::string hash) { hashes_[path] = std::move(hash); }
  // From now on the small file is known by the time that it had when the move began, if it seems to
  // be the same. So undoing an edit is enough for the move to go on.
  void restore_time(const Path& path);
  [[nodiscard]] bool is_gone(const Path& path);

  std::unique_ptr<ReadOnlyFile> open_to_read(const Path& path, Caching caching) override;
  FileInfo info(const Path& path, Links links) override;
  std::vector<std::string> list(const Path& directory) override;
  Path link_target(const Path& link) override;
  Path resolve(const Path& path) override { return disk_.resolve(path); }
  std::string version(const Path& path, const FileInfo& info) override;

 private:
  // The folder may have been renamed since the record was made.
  [[nodiscard]] Path as_recorded(const Path& path) const;

  ReadOnlyFileSystem& disk_;
  Path folder_;
  std::optional<Bundle> record_;
  std::map<Path, std::string> hashes_;
  std::map<std::pair<Path, std::string>, std::string>
      first_versions_;  // by path and present version
};

}  // namespace checkpoint
