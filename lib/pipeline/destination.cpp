#include "pipeline/destination.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "commands/hub_address.h"
#include "io/files.h"

namespace checkpoint {

std::uint64_t check_space(FileSystem& fs, const Path& folder, std::uint64_t needed,
                          Report& report) {
  const Volume volume = fs.volume(nearest_existing(fs, folder));
  if (volume.in_memory) {
    add(report, code::kOutputInMemory,
        {.message =
             fmt::format("{} is on tmpfs: the output takes {} of RAM and is gone after a reboot",
                         folder, byte_size(needed)),
         .fix = "choose a folder on a disk"});
  }
  if (!volume.has_size) {
    add(report, code::kOutputSpaceUnknown,
        {.message = fmt::format(
             "the free space for {} is not checked: its file system reports no size", folder)});
  } else if (needed > volume.free_bytes) {
    add(report, code::kIoNoSpace,
        {.message = fmt::format("not enough space for {}: it needs {}, and {} is free", folder,
                                byte_size(needed), byte_size(volume.free_bytes)),
         .files = {folder},
         .fix = fmt::format("free another {}, or choose a folder on another volume",
                            byte_size(needed - volume.free_bytes))});
  }
  return volume.free_bytes;
}

std::unique_ptr<Lock> lock_output(FileSystem& fs, const Path& path) {
  std::unique_ptr<Lock> lock = fs.try_lock(path);
  if (!lock) {
    fail(code::kOutputLocked, {.message = fmt::format("another run is writing to {}", path),
                               .files = {path},
                               .fix = "wait for it to end, or stop it"});
  }
  return lock;
}

void require_apart(FileSystem& fs, const Listing& source, const Path& output) {
  if (is_hub_address(source.folder)) return;
  bool overlap =
      is_within_on_disk(fs, source.folder, output) || is_within_on_disk(fs, output, source.folder);
  // The source may also have links to folders and files elsewhere.
  for (Path above = output; !overlap && !is_root(above); above = parent_of(above)) {
    const FileInfo info = fs.info(above, Links::kFollow);
    overlap = std::ranges::any_of(source.directories,
                                  [&](const FileInfo& folder) { return folder.is_same_as(info); });
  }
  if (!overlap && fs.info(output, Links::kFollow).exists()) {
    overlap = std::ranges::any_of(source.files, [&](const ListedFile& file) {
      return file.info.exists() && is_within(fs.resolve(source.folder / file.name), output);
    });
  }
  if (!overlap) return;
  fail(code::kOutputInSource,
       {.message = fmt::format("the output {} overlaps the source {}", output, source.folder),
        .details = {"One is inside the other, or is linked into it. A source is never written to."},
        .fix = "choose an output folder beside the source"});
}

void explain_how_to_resume(Finding& failure, const Path& output, const Fix& resume,
                           const Fix& restart) {
  if (failure.code == code::kIoChanged.name) {
    failure.details.emplace_back("Once nothing writes to the source any more, start over.");
    set_fix(failure, restart);
    return;
  }
  if (failure.status != Status::kInterrupted) failure.details.push_back("To go on: " + failure.fix);
  failure.details.push_back(fmt::format("{} is unfinished. What is written is kept.", output));
  set_fix(failure, resume);
}

}  // namespace checkpoint
