// What a user pointed ft-verify or ft-inspect at.
#pragma once

#include <memory>
#include <string>

#include "io/file_system.h"

namespace checkpoint {

enum class SubjectKind { kFtw, kDownload, kSafetensors, kGguf };

std::string_view name_of(SubjectKind kind);

struct Subject {
  SubjectKind kind = SubjectKind::kDownload;
  Path path;
  FileSystem* fs = nullptr;            // on which `path` is
  std::shared_ptr<FileSystem> bundle;  // that same one, if the user gave a bundle
};

// The folder or file that is read. An index or a config stands for its folder.
Path locate_input(FileSystem& fs, const std::string& typed);

// Likewise, and a bundle stands for what it was made of.
Subject find_subject(FileSystem& fs, const std::string& typed);
// Throws usage.invalid if writing `output` would change `input`, which is resolved.
void require_outside(FileSystem& fs, const std::string& output, const Path& input);
// For a resolved path that is no bundle.
Subject classify(FileSystem& fs, const Path& path);

}  // namespace checkpoint
