// A support bundle: a recording of the checks that read no weights, compressed with zstd.
#pragma once

#include <functional>
#include <memory>

#include "io/file_system.h"

namespace checkpoint {

struct Bundle {
  Path subject;  // as it was called where the bundle was made
  std::shared_ptr<ReadOnlyFileSystem> fs;
};

bool is_bundle(ReadOnlyFileSystem& fs, const Path& path);
Bundle read_bundle(ReadOnlyFileSystem& fs, const Path& path);
// Throws bundle.damaged or limit.exceeded. `file` is for messages.
Bundle unpack_bundle(std::string_view packed, const std::string& file);

// The bytes of a bundle that holds whatever `look` asks of the file system that it is given.
std::string record_bundle(ReadOnlyFileSystem& fs, const Path& subject,
                          const std::function<void(ReadOnlyFileSystem&)>& look);

}  // namespace checkpoint
