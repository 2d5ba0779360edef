#pragma once

#include <memory>

#include "inputs/bundle/recording.h"

namespace checkpoint {

// Returns a file system that answers from `recording`. Without `live` it never touches a disk. With
// `live`, a request that is not recorded yet is forwarded there, and the result is added to the
// recording.
std::shared_ptr<ReadOnlyFileSystem> play_back(std::shared_ptr<Recording> recording,
                                              ReadOnlyFileSystem* live = nullptr);

}  // namespace checkpoint
