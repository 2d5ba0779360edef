#pragma once

#include <memory>

#include "inputs/bundle/recording.h"

namespace checkpoint {

// A file system that answers from `recording` and never touches a disk. With `live`, it
// asks that one what it does not know yet, and adds the answer to the recording.
std::shared_ptr<ReadOnlyFileSystem> play_back(std::shared_ptr<Recording> recording,
                                              ReadOnlyFileSystem* live = nullptr);

}  // namespace checkpoint
