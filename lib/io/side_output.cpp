#include "io/side_output.h"

#include <fmt/format.h>

#include "io/files.h"

namespace checkpoint {

void require_replaceable(ReadOnlyFileSystem& fs, const SideOutput& output) {
  const FileInfo info = fs.info(output.path, Links::kFollow);
  if (!info.is_file() || info.size == 0 || output.is_earlier_output(fs, output.path)) return;
  fail(code::kUsageInvalid,
       {.message = fmt::format("{0} exists and was not written by {1}, so {1} does not replace it",
                               output.path, output.flag),
        .files = {output.path},
        .fix = fmt::format("give {} the name of a new file", output.flag)});
}

void write_side_output(FileSystem& fs, const SideOutput& output, std::string_view content) {
  require_replaceable(fs, output);
  const Path path = fs.resolve(output.path);
  const FileInfo info = fs.info(path, Links::kFollow);
  refuse_usage_if(info.exists() && !info.is_file(),
                  fmt::format("{}: {} is not a file", output.flag, output.path), "name a file");
  // The folder is the user's, so the usual temporary name may be taken by a file of theirs.
  const Path folder = parent_of(path);
  const Path temporary = folder / unused_name(fs, folder, base_name(path), ".part");
  publish_file(fs, path, temporary, [&](OpenFile& file) { file.write(0, bytes_of(content)); });
}

}  // namespace checkpoint
