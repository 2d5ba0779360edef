// Builds every command that is printed as a fix. Each runs one of our own tools or the Hub's
// client, so that it works in any shell.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fix.h"
#include "checkpoint/convert.h"
#include "checkpoint/pack.h"
#include "checkpoint/repair.h"
#include "commands/hub_address.h"

namespace checkpoint {

// For a file that a fix moves out of the way. No conversion copies such a file.
inline constexpr std::string_view kSavedSuffix = ".saved";

namespace command {

using Words = std::vector<std::string>;

// `convert` and `pack` return words and not a fix, because a resume log stores the words. The paths
// in `options` must be resolved.
Words convert(const ConvertOptions& options);
// Nullopt unless the words are those of `convert`.
std::optional<ConvertOptions> parse_convert(const Words& words);
Words pack(const PackOptions& options);

Fix run(const Words& words);
// That, with --force.
Fix forced(Words words);

struct Download {
  Origin origin;                   // without a repository, the command asks the user to set $REPO
  std::vector<std::string> files;  // empty to download the whole repository
  std::string folder;              // empty to download into the Hugging Face cache
  std::string cache;               // empty for the default cache folder
  bool overwrite = false;
  // The paths of files that it would replace. They are first set aside.
  std::map<std::string, std::string> set_aside;  // by name
  // Files that a download of the whole repository must not touch.
  std::vector<std::string> excluded;
  bool replaces_edits = false;
};

// If the files are too many to name, it fetches all that is missing, or else only the first of
// them.
Fix download(const Download& download);
// The argument that makes that command fetch this file. A name that began with a dash would be read
// as a flag.
std::string download_word(const std::string& name);

// The download that a command reads.
struct Source {
  std::string path;               // if empty, the command asks the user to set $SRC
  std::optional<Download> fetch;  // what first puts the download at `path`
};

// That conversion, with its folders where they are now.
Fix resume(const ConvertOptions& begun, const Source& source, const std::string& output);

Fix repair(const std::string& directory, const Source& source);
// A repair that also brings back the originals of these edited files.
Fix revert(const std::string& directory, const Source& source,
           const std::vector<std::string>& files);
// The repair that `options` describe, from another source.
Fix repair(const RepairOptions& options, const Source& source);
Fix undo(const std::string& directory);
Fix seal(const std::string& directory);
Fix accept(const std::string& directory, const std::vector<std::string>& files);
Fix restore_table(const std::string& directory, const Source& source);
Fix compare_with_source(const std::string& directory, const Source& source);
Fix convert_to_new_folder(const std::string& source);
Fix pack_again(const std::string& output);
Fix verify_quickly(const std::string& path);
Fix verify_bytes(const std::string& path);
// Verifies each folder in `folder`.
Fix verify_each(const std::string& folder);
Fix serve(const std::string& directory, const std::vector<std::string>& flags);
// Renames each file to NAME.saved. Empty if there is none.
Fix set_aside(const std::vector<std::string>& paths);

// Where a command begins in a line of a finding, or npos. It is either the whole line, or follows
// prose and ": ". Nothing may follow it, so that a terminal can give it a line of its own.
std::size_t start_in(std::string_view text);

}  // namespace command
}  // namespace checkpoint
