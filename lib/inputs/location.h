// The classifier: what did the user point at? Every tool asks here, so they all agree.
#pragma once

#include <string>

#include "io/file_system.h"

namespace checkpoint {

enum class InputKind { kFtw, kDownload, kSafetensors, kGguf, kBundle, kOtherFile };

// As the `kind` field of the JSON spells it.
std::string_view name_of(InputKind kind);

struct Location {
  InputKind kind = InputKind::kDownload;
  Path path;  // absolute, with the links to its folder resolved
  ReadOnlyFileSystem* fs = nullptr;

  [[nodiscard]] bool is_folder() const {
    return kind == InputKind::kFtw || kind == InputKind::kDownload;
  }
};

// `typed` is a path, or org/name in the Hugging Face cache. An index, a config or a shard stands
// for its folder. Throws path.not_found.
Location classify(ReadOnlyFileSystem& fs, const std::string& typed);
// For a path that is already resolved.
Location classify_resolved(ReadOnlyFileSystem& fs, const Path& path);

// Throws usage.invalid if writing `output` would change `input`, which is resolved.
void require_outside(ReadOnlyFileSystem& fs, const std::string& output, const Path& input);

}  // namespace checkpoint
