#include "inputs/input.h"

#include <fmt/core.h>

#include "base/text.h"
#include "inputs/bundle/bundle.h"
#include "inputs/directory/directory.h"
#include "inputs/hub/cache.h"
#include "io/files.h"

namespace checkpoint {

std::string_view name_of(SubjectKind kind) {
  switch (kind) {
    case SubjectKind::kFtw:
      return "ftw";
    case SubjectKind::kSafetensors:
      return "safetensors";
    case SubjectKind::kGguf:
      return "gguf";
    case SubjectKind::kDownload:
      break;
  }
  return "download";
}

Subject classify(FileSystem& fs, const Path& path) {
  if (fs.info(path, Links::kFollow).is_directory()) {
    return {is_ftw_directory(fs, path) ? SubjectKind::kFtw : SubjectKind::kDownload, path, &fs};
  }
  const std::string extension = lowercase(path.extension().native());
  if (extension == ".safetensors") return {SubjectKind::kSafetensors, path, &fs};
  if (extension == ".gguf") return {SubjectKind::kGguf, path, &fs};
  if (extension == ".json" || extension == ".ftw") return classify(fs, path.parent_path());
  fail(code::kUsageInvalid,
       {.message =
            fmt::format("{} is no folder, index, safetensors file, GGUF or bundle", path.string()),
        .files = {path},
        .fix = "give the folder that holds config.json"});
}

void require_outside(FileSystem& fs, const std::string& output, const Path& input) {
  if (output.empty() || input.empty()) return;
  // By its folder too, since a file in the Hub's cache is a link that leads out of it.
  const Path folder = fs.resolve(std::filesystem::absolute(output).parent_path());
  if (!is_within(fs.resolve(output), input) && !is_within(folder, input)) return;
  fail(code::kUsageInvalid,
       {.message = fmt::format("{} is inside {}, which is only read", output, input.string()),
        .files = {output},
        .fix = "name a file elsewhere"});
}

Path locate_input(FileSystem& fs, const std::string& typed) {
  Path path = locate(fs, typed);
  if (fs.info(path, Links::kFollow).is_directory()) return path;
  // In the Hub's cache a file is a link to a blob, whose name and folder tell nothing.
  path = fs.resolve(Path(typed).has_parent_path() ? Path(typed).parent_path() : ".") /
         Path(typed).filename();
  return is_bundle(fs, path) ? path : classify(fs, path).path;
}

Subject find_subject(FileSystem& fs, const std::string& typed) {
  const Path path = locate_input(fs, typed);
  if (!is_bundle(fs, path)) return classify(fs, path);
  Bundle bundle = read_bundle(fs, path);
  Subject subject = classify(*bundle.fs, bundle.subject);
  subject.bundle = std::move(bundle.fs);
  return subject;
}

}  // namespace checkpoint
