// A support bundle: a zstd-compressed recording of everything that the quick checks read. It lets
// someone else repeat those checks without the weights.
#pragma once

#include <functional>
#include <memory>

#include "io/file_system.h"

namespace checkpoint {

struct Bundle {
  Path subject;  // the recorded input's path on the machine that made the bundle
  std::shared_ptr<ReadOnlyFileSystem> fs;
};

bool is_bundle(ReadOnlyFileSystem& fs, const Path& path);
Bundle read_bundle(ReadOnlyFileSystem& fs, const Path& path);
// Throws bundle.damaged or limit.exceeded. `file` is for messages.
Bundle unpack_bundle(std::string_view packed, const std::string& file);

// Calls `read_input` with a file system that records every request and its result, and returns the
// recording as the bytes of a bundle.
std::string record_bundle(ReadOnlyFileSystem& fs, const Path& subject,
                          const std::function<void(ReadOnlyFileSystem&)>& read_input);

}  // namespace checkpoint
