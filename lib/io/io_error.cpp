#include <fmt/core.h>

#include <cerrno>
#include <system_error>

#include "io/file_system.h"

namespace checkpoint {
namespace {

std::string_view advice_for(int error_number) {
  switch (error_number) {
    case ENOSPC:
    case EDQUOT:
      return "free some space, then run the same command again";
    case EACCES:
    case EPERM:
    case EROFS:
      return "check the permissions and that the volume is not read-only, then try again";
    case EMFILE:
      return "raise the open-file limit (ulimit -n 256), then run the same command again";
    case EFBIG:
      return "lift the limit (ulimit -f), or use a file system that allows large files";
    default:
      return "check the path and the disk (see dmesg), then run the same command again";
  }
}

Failure describe_error(int error_number, std::string_view action, const Path& path) {
  const bool full = error_number == ENOSPC || error_number == EDQUOT;
  return Failure(full ? code::kIoNoSpace : code::kIoError,
                 {.message = fmt::format("cannot {} {}: {}", action, path.string(),
                                         std::generic_category().message(error_number)),
                  .files = {path},
                  .fix = std::string(advice_for(error_number))});
}

}  // namespace

IoError::IoError(int error_number, std::string_view action, const Path& path)
    : Failure(describe_error(error_number, action, path)), error_number_(error_number) {}

}  // namespace checkpoint
