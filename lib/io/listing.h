// Every file under a folder.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/file_system.h"

namespace checkpoint {

struct ListedFile {
  std::string name;  // relative to the folder
  FileInfo info;     // describes a link's target, so the type is kMissing for a broken link
};

struct Listing {
  Path folder;
  std::vector<ListedFile> files;      // sorted by name
  std::vector<FileInfo> directories;  // the folder and all below it

  [[nodiscard]] const ListedFile* find(std::string_view name) const;
  [[nodiscard]] bool has_file(std::string_view name) const;
};

// Follows links, entering each directory once. Leaves out the folders that tools keep for
// themselves, such as .git and .cache.
Listing list_tree(ReadOnlyFileSystem& fs, const Path& folder);

}  // namespace checkpoint
