// The commands that mend an FTW directory, with as much filled in as its index tells.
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
  // `source` is the download that the user named, if any; else the index's is used if it exists.
  Remedies(ReadOnlyFileSystem& fs, Path folder, Provenance provenance,
           const std::string& source = {});

  // Empty unless the download is known to be at hand.
  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] std::string repair() const;
  // For wrong bytes. It first deletes the log of an interrupted repair, which may list them as
  // right.
  [[nodiscard]] std::string repair_bytes(const Listing& listing) const;
  // `files` are the table files at fault, or none if that is unknown.
  [[nodiscard]] std::string restore_table(const std::vector<std::string>& files) const;
  // Puts a file aside, so that a repair brings back the original.
  [[nodiscard]] std::string revert(const std::vector<std::string>& files) const;
  // Compares every tensor with the download.
  [[nodiscard]] std::string compare() const;
  // Gives `repair()` whichever files are at fault.
  [[nodiscard]] FixMaker always_repair() const;
  // `restore_table` as a function. It must not outlive this object.
  [[nodiscard]] FixMaker always_restore_table() const;

 private:
  // `needed` are the files to fetch if the download is gone; none for all of them.
  [[nodiscard]] command::Source find_source(const std::vector<std::string>& needed = {}) const;

  Path folder_;
  Provenance provenance_;
  std::string source_;
};

}  // namespace checkpoint
