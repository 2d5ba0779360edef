#include "inputs/hub/cache.h"

#include <fmt/format.h>

#include <optional>

#include "base/commands.h"
#include "base/regex.h"
#include "base/text.h"
#include "base/url.h"
#include "inputs/hub/environment.h"
#include "io/files.h"

namespace checkpoint {
namespace {

std::optional<Path> find_snapshot(ReadOnlyFileSystem& fs, const Path& repository,
                                  const std::string& revision) {
  const Path snapshots = repository / "snapshots";
  if (!fs.info(snapshots, Links::kFollow).is_directory()) return std::nullopt;
  const std::vector<std::string> commits = fs.list(snapshots);
  const Path ref = repository / "refs" / (revision.empty() ? "main" : revision);
  std::string wanted = revision;
  if (fs.info(ref, Links::kFollow).is_file()) {
    wanted = read_file(fs, ref, kPageBytes);
    wanted.erase(wanted.find_last_not_of(" \r\n") + 1);
  }
  std::vector<std::string> matches;
  for (const std::string& commit : commits) {
    if (is_hex(commit, 40) && commit.starts_with(wanted)) matches.push_back(commit);
  }
  if (matches.size() > 1) {
    fail(code::kUsageInvalid,
         {.message = fmt::format("{} holds several revisions: {}", repository, joined(matches)),
          .fix = "name one, as org/name@revision or by its folder under snapshots/"});
  }
  if (matches.empty()) return std::nullopt;
  return fs.resolve(snapshots / matches.front());
}

}  // namespace

Path locate(ReadOnlyFileSystem& fs, const std::string& typed) {
  if (fs.info(typed, Links::kFollow).exists()) {
    Path path = fs.resolve(typed);
    if (!base_name(path).starts_with("models--")) return path;
    return find_snapshot(fs, path, "").value_or(path);
  }
  if (!Regex(R"(\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?\z)", "").matches_start(typed)) {
    const std::string shown = without_secrets(typed);
    fail(code::kPathNotFound, {.message = fmt::format("{} does not exist", shell_word(shown)),
                               .files = {shown},
                               .fix = "check the path, and that its drive is mounted"});
  }
  const std::vector<std::string_view> parts = split(typed, '@');
  const std::vector<std::string_view> names = split(parts[0], '/');
  const std::string revision(parts.size() > 1 ? parts[1] : "");
  const Path repository = hub_cache_folder() / fmt::format("models--{}--{}", names[0], names[1]);
  if (const auto snapshot = find_snapshot(fs, repository, revision)) return *snapshot;
  const Origin origin{std::string(parts[0]), revision};
  fail(
      code::kPathNotFound,
      {.message = fmt::format("{} does not exist, as a path or in the Hugging Face cache at {}",
                              typed, hub_cache_folder()),
       .details = {fmt::format("Check the path. If it names a model on the Hub, give {} to read it "
                               "from there, or run the fix to download it first.",
                               hub_address(origin))},
       .files = {typed},
       .fix = command::download({.origin = origin})});
}

}  // namespace checkpoint
