// Builds every command line that is printed as a fix. Arguments are quoted, so that the line can be
// pasted into a shell whatever characters the names hold. scripts/check_layers.py checks that no
// other file of lib/ calls shell_command.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hub_address.h"
#include "checkpoint/convert.h"
#include "checkpoint/pack.h"
#include "checkpoint/repair.h"

namespace checkpoint {

// For a file that a fix moves out of the way. No conversion copies such a file.
inline constexpr std::string_view kSavedSuffix = ".saved";

namespace command {

using Words = std::vector<std::string>;

// `convert` and `pack` return separate words and not a line, because a resume log stores the words.
// The paths in `options` must be resolved.
Words convert(const ConvertOptions& options);
// Nullopt unless the words are those of `convert`.
std::optional<ConvertOptions> parse_convert(const Words& words);
Words pack(const PackOptions& options);

// Quotes and joins the words. `forced` also appends --force.
std::string line(const Words& words);
std::string forced(Words words);

struct Download {
  Origin origin;                   // without a repository, the command asks the user to set $REPO
  std::vector<std::string> files;  // empty to download the whole repository
  std::string folder;              // empty to download into the Hugging Face cache
  std::string cache;               // empty for the default cache folder
  bool overwrite = false;
  // Files that the download would replace, each with the path under which it is first kept.
  std::vector<std::pair<std::string, std::string>> set_aside;
  std::vector<std::string>
      excluded;  // files that a download of the whole repository must not touch
};
std::string download(const Download& download);
// The argument that makes that command fetch this file. A name that began with a dash would be read
// as a flag.
std::string download_word(const std::string& name);

// The download that a command reads.
struct Source {
  std::string path;               // if empty, the command asks the user to set $SRC
  std::optional<Download> fetch;  // what first puts the download at `path`
};

// That conversion, with its folders where they are now.
std::string resume(const ConvertOptions& begun, const Source& source, const std::string& output);

// The commands in `first` run after the source has been fetched or found, and before the repair.
std::string repair(const std::string& directory, const Source& source,
                   const std::vector<std::string>& first = {});
// A repair that also brings back the originals of these edited files.
std::string revert(const std::string& directory, const Source& source,
                   const std::vector<std::string>& files);
// The repair that `options` describe, from another source.
std::string repair(const RepairOptions& options, const Source& source);
std::string undo(const std::string& directory);
std::string seal(const std::string& directory);
std::string restore_table(const std::string& directory, const Source& source);
std::string compare_with_source(const std::string& directory, const Source& source);
std::string convert_to_new_folder(const std::string& source);
std::string pack_again(const std::string& output);
std::string verify_quickly(const std::string& path);
std::string verify_bytes(const std::string& path);
// Verifies each folder in `folder`.
std::string verify_each(const std::string& folder);
std::string serve(const std::string& directory, const std::vector<std::string>& flags);

// Merges the PEFT adapter in `folder` into its base model, in a new folder.
std::string merge_adapter(const std::string& folder);
std::string rename(const std::string& from, const std::string& to);
// Renames the file by appending `suffix`. If that name is taken, the file that has it is kept as a
// numbered backup.
std::string set_aside(const std::string& path, std::string_view suffix);
std::string remove(const std::string& path);
std::string set_time(const std::string& path, std::int64_t modified_ns);
std::string strip_byte_order_mark(const std::string& path);

// Where one of these commands begins in a fix or a detail, or npos. A command is either the whole
// text, or follows prose and ": ". Nothing may follow it, so that it can be given a line of its
// own.
std::size_t start_in(std::string_view text);

}  // namespace command
}  // namespace checkpoint
