#include "ops/pack/output_file.h"

#include <fmt/format.h>

#include <algorithm>

namespace checkpoint {
namespace {

// The file may be somebody's only copy, so the fix is another name and not --force.
[[noreturn]] void refuse_existing_file(FileSystem& fs, const Path& path, std::string cause,
                                       PackOptions options) {
  const std::string forced = command::forced(command::pack(options)).text();
  const Path output = options.output;
  options.output = unused_sibling(fs, output, extension_of(output));
  fail(code::kOutputExists, {.message = fmt::format("{} already exists", path),
                             .details = {std::move(cause), "To replace it instead: " + forced},
                             .files = {path},
                             .fix = command::run(command::pack(options))});
}

}  // namespace

PackPaths::PackPaths(const Path& resolved_output)
    : output(resolved_output),
      partial(temporary_name(resolved_output)),
      journal(resolved_output + ".resume"),
      lock(resolved_output + ".lock") {}

PackState examine_pack_output(FileSystem& fs, const PackPaths& paths, const Plan& plan,
                              const PackOptions& options, const Context& context) {
  const auto exists = [&](const Path& path) {
    const FileInfo info = fs.info(path, Links::kKeep);
    if (!info.exists() || info.is_file()) return info.exists();
    fail(code::kOutputForeign,
         {.message = fmt::format("{} is in the way, and is not a regular file", path),
          .files = {path},
          .fix = "name a file, such as table.gguf; --force replaces nothing else"});
  };
  const bool has_output = exists(paths.output);
  const bool has_partial = exists(paths.partial);
  const bool has_journal = exists(paths.journal);
  if (has_output && !options.force)
    refuse_existing_file(fs, paths.output, "It differs from what this source packs to.", options);
  std::optional<Journal> journal = read_journal(fs, paths.journal);
  // A plan knows a local file only by its name, size and time, which another model may share.
  const auto is_of_this_source = [&] {
    return plan.has_remote_source() ||
           std::ranges::count(journal->header.command, options.source) > 0 ||
           holds_logged_blocks(fs, parent_of(paths.partial), plan, journal->blocks, context);
  };
  if (journal && journal->header.plan == plan.identity() && is_of_this_source())
    return {PackAction::kResume, std::move(*journal)};
  if (journal && !journal->header.plan.empty() && !options.force) {
    fail(code::kOutputExists,
         {.message = fmt::format("{} is unfinished", paths.output),
          .details = {"It cannot be resumed: it is of another source, or the source has changed."},
          .files = {paths.partial},
          .fix = command::forced(command::pack(options))});
  }
  if ((has_partial || has_journal) && !options.force) {
    refuse_existing_file(fs, has_partial ? paths.partial : paths.journal,
                         "Another program left it, or its log is damaged.", options);
  }
  return {has_output || has_partial ? PackAction::kReplace : PackAction::kPack};
}

}  // namespace checkpoint
