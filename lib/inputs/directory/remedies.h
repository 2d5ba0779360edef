// Builds the fix commands for an FTW directory. The download's path or repository is filled in
// where the index records it.
#pragma once

#include <string>
#include <vector>

#include "base/commands.h"
#include "formats/ftw/index.h"
#include "formats/safetensors/file_faults.h"
#include "io/listing.h"

namespace checkpoint {

class Remedies {
 public:
  Remedies() = default;
  // `source` is the download that the user named, if any. Otherwise the path in `provenance` is
  // used, if a download is still there.
  Remedies(ReadOnlyFileSystem& fs, Path folder, Provenance provenance,
           const std::string& source = {});

  // The download's path, or empty if no local download is known.
  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] std::string repair() const;
  // The repair command for damaged bytes. It first deletes the log of an interrupted repair, which
  // may list the damaged blocks as correct.
  [[nodiscard]] std::string repair_bytes(const Listing& listing) const;
  // Restores the side tables. `files` are the table files at fault, or empty if they are unknown.
  [[nodiscard]] std::string restore_table(const std::vector<std::string>& files) const;
  // Renames each edited file to NAME.edited, then repairs, which restores the originals.
  [[nodiscard]] std::string revert(const std::vector<std::string>& files) const;
  // Compares every tensor with the download.
  [[nodiscard]] std::string compare() const;
  // A FixMaker that returns `repair()`, whichever files are at fault.
  [[nodiscard]] FixMaker repair_fix_maker() const;
  // A FixMaker that calls `restore_table`. It must not outlive this object.
  [[nodiscard]] FixMaker restore_table_fix_maker() const;

 private:
  // Where a command gets the download from. If it must be fetched again, `needed` lists the files
  // to fetch; an empty list means all of them.
  [[nodiscard]] command::Source find_source(const std::vector<std::string>& needed = {}) const;

  Path folder_;
  Provenance provenance_;
  std::string source_;
};

}  // namespace checkpoint
