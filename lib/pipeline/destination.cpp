#include "pipeline/destination.h"

#include <fmt/core.h>

#include "base/text.h"
#include "io/files.h"

namespace checkpoint {

std::uint64_t check_space(FileSystem& fs, const Path& folder, std::uint64_t needed,
                          Report& report) {
  const Volume volume = fs.volume(nearest_existing(fs, folder));
  if (volume.in_memory) {
    add(report, code::kOutputInMemory,
        {.message =
             fmt::format("{} is on tmpfs: the output takes {} of RAM and is gone after a reboot",
                         folder.string(), byte_size(needed)),
         .fix = "choose a folder on a disk"});
  }
  if (needed > volume.free_bytes) {
    add(report, code::kIoNoSpace,
        {.message = fmt::format("not enough space for {}: it needs {}, and {} is free",
                                folder.string(), byte_size(needed), byte_size(volume.free_bytes)),
         .files = {folder},
         .fix = fmt::format("free another {}, or choose a folder on another volume",
                            byte_size(needed - volume.free_bytes))});
  }
  return volume.free_bytes;
}

std::unique_ptr<Lock> lock_output(FileSystem& fs, const Path& path) {
  std::unique_ptr<Lock> lock = fs.try_lock(path);
  if (!lock) {
    fail(code::kOutputLocked,
         {.message = fmt::format("another run is writing to {}", path.string()),
          .files = {path},
          .fix = "wait for it to end, or stop it"});
  }
  return lock;
}

}  // namespace checkpoint
