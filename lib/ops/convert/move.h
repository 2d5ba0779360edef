// --move: deletes each weight file of a download once the output no longer needs it. This is the
// only code that changes a source.
//
// A file goes only when it has met the Hub's hash, and every block that it feeds is durable,
// logged, and made from files that have met theirs. So each byte that the output needs is at every
// moment in the source or durable in the output, and all others can be fetched again.
#pragma once

#include "inputs/download/download.h"
#include "ops/convert/moved_download.h"
#include "pipeline/writer.h"

namespace checkpoint {

// Why the download's files must not be deleted. Empty if they may.
std::string obstacle_to_moving(FileSystem& disk, const Download& download, const Path& output);

std::set<FileId> weight_files_of(const Download& download);

// The most that a move adds to the output's volume, which is on `device`, at any moment.
std::uint64_t space_for_moving(ReadOnlyFileSystem& disk, const Download& download, const Plan& plan,
                               const Schedule& schedule, std::uint64_t device,
                               const Tuning& tuning);

class Mover {
 public:
  Mover(FileSystem& disk, const Path& source, const Path& output);

  // Open the download through this.
  [[nodiscard]] ReadOnlyFileSystem& source_fs() { return view_; }
  // Call it before planning. Throws move.refused. `download` must outlive this object's use.
  void adopt(const Download& download, const Context& context);

  [[nodiscard]] std::set<std::string> remaining_files();
  [[nodiscard]] bool has_deleted_any();
  // Throws file.missing if the run would need a file that is gone, as it would if the output has
  // lost bytes since.
  void require_sources(const Schedule& schedule, const command::Words& rerun);

  // Makes the record durable. Call it before any file is released.
  void save_record();
  // For StreamOptions::release.
  void release(FileId file, bool is_hashed_now, const Context& context);
  // Deletes the files that were held back, and then the record. Call it once the index is durable.
  void finish(const Context& context);

 private:
  [[nodiscard]] Path path_of(FileId file) const;
  [[noreturn]] void refuse(std::string_view obstacle) const;

  FileSystem& disk_;
  Path record_path_;
  bool has_record_;
  MovedDownload view_;
  const Download* download_ = nullptr;
};

}  // namespace checkpoint
