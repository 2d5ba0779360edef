// Turning what a user typed as a source into a folder.
#pragma once

#include <string>

#include "io/file_system.h"

namespace checkpoint {

// The resolved form of a path, or the snapshot of `org/name[@revision]` in the local Hugging Face
// cache. A repository's own cache folder stands for its main snapshot. Throws path.not_found.
Path locate(ReadOnlyFileSystem& fs, const std::string& typed);

}  // namespace checkpoint
