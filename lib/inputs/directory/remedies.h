// Builds the fix commands for an FTW directory. The download's path is filled in where it is still
// there. Otherwise, where the index records the repository, a fix first fetches the files that it
// needs into a folder beside the directory.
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
  // `source` is the source that the user named, if any. Otherwise the path in `provenance` is used,
  // if a download is still there. `listing` is the directory's, and must outlive this object.
  Remedies(ReadOnlyFileSystem& fs, const Listing& listing, Provenance provenance,
           const std::string& source = {});

  // The source's path, or empty if no local one is known.
  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] Origin origin() const { return {provenance_.repository, provenance_.revision}; }
  // For damage that a repair can locate by itself.
  [[nodiscard]] std::string repair() const;
  // For damage that only a comparison of every byte would locate.
  [[nodiscard]] std::string repair_from_whole() const;
  // The repair command for damaged bytes. It first deletes the log of an interrupted repair, which
  // may list the damaged blocks as correct.
  [[nodiscard]] std::string repair_bytes() const;
  // Restores the side tables. `files` are the table files at fault, or empty if they are unknown.
  [[nodiscard]] std::string restore_table(const std::vector<std::string>& files) const;
  // Restores copied files that are lost or broken.
  [[nodiscard]] std::string restore_copies(const std::vector<std::string>& files) const;
  // Restores copied files that were edited.
  [[nodiscard]] std::string revert(const std::vector<std::string>& files) const;
  // Compares every tensor with the download.
  [[nodiscard]] std::string compare() const;
  // Completes the conversion whose words a resume log holds.
  [[nodiscard]] std::string resume(const command::Words& conversion) const;
  // A new partial download beside the directory, of `files` and of what describes the model.
  [[nodiscard]] command::Source fetch_beside(std::vector<std::string> files) const;
  // A FixMaker that returns `repair()`, whichever files are at fault.
  [[nodiscard]] FixMaker repair_fix_maker() const;
  // A FixMaker that calls `restore_table`. It must not outlive this object.
  [[nodiscard]] FixMaker restore_table_fix_maker() const;

 private:
  [[nodiscard]] const Path& folder() const { return listing_->folder; }
  [[nodiscard]] bool must_fetch() const { return source_.empty() && !origin().repository.empty(); }
  // These three differ only in what is fetched, if anything has to be.
  [[nodiscard]] command::Source whole_source() const;
  [[nodiscard]] command::Source source_of_needs() const;
  [[nodiscard]] command::Source source_of_copies(const std::vector<std::string>& files) const;

  ReadOnlyFileSystem* fs_ = nullptr;
  const Listing* listing_ = nullptr;
  Provenance provenance_;
  std::string source_;
};

}  // namespace checkpoint
