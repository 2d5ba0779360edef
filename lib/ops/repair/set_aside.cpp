#include "ops/repair/set_aside.h"

#include <fmt/format.h>

#include "checkpoint/repair.h"
#include "commands/commands.h"
#include "io/files.h"

namespace checkpoint {

std::string set_aside(FileSystem& fs, const Path& path) {
  const FileInfo info = fs.info(path, Links::kFollow);
  if (!info.exists()) return {};
  refuse_usage_if(!info.is_file(), fmt::format("{} is not a file", path),
                  "give only files to --set-aside");
  const Path folder = resolved_parent(fs, path);
  const Path name = folder / base_name(path);
  Path kept = folder / unused_name(fs, folder, base_name(path), kSavedSuffix);
  // In the Hub's cache the name is only a link, and it is the blob that a download would replace.
  const Path target = fs.resolve(name);
  const bool is_blob = base_name(parent_of(target)) == "blobs" &&
                       is_within(name, parent_of(parent_of(target)) / "snapshots");
  fs.rename(is_blob ? target : name, kept);
  fs.sync_directory(folder);
  return kept;
}

SetAsideResult set_aside(const std::vector<std::string>& paths) {
  SetAsideResult result;
  attempt(result.report, [&] {
    for (const std::string& path : paths) {
      if (std::string kept = set_aside(real_file_system(), path); !kept.empty())
        result.kept.push_back(std::move(kept));
    }
  });
  return result;
}

}  // namespace checkpoint
