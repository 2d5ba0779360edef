#include "formats/ftw/journal.h"

#include <fmt/core.h>

#include "base/json_writer.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/ftw/checked_line.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::string_view kJournalFormat = "freetoken_resume";
constexpr std::uint64_t kJournalVersion = 1;

std::string checksummed_line(const JsonOut& json) { return checked_line(to_text(json)); }

DoneBlock parse_block(const Json& json) {
  DoneBlock block{json["file"].integer(), json["block"].integer()};
  for (const Json& hex : json["xxh128"].elements()) {
    const std::optional<Digest> digest = parse_digest(hex.text());
    if (!digest) hex.reject("32 hexadecimal digits");
    block.digests.push_back(*digest);
  }
  return block;
}

}  // namespace

Journal parse_journal(std::string_view text, const std::string& file) {
  const std::vector<std::string_view> lines = split(text, '\n');
  const Json header = parse_checked_line(lines.front(), file);
  if (!header) return {};
  if (header["format"].text() != kJournalFormat || header["version"].integer() != kJournalVersion) {
    fail(code::kUnsupportedFormat,
         {.message = fmt::format("{} was left by a newer release of these tools", file),
          .files = {file},
          .fix = "finish the run with that release"});
  }
  Journal journal{{header["plan"].text(), header["command"].texts(), header["files"].texts()}};
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const Json block = parse_checked_line(line, file);
    if (!block) break;
    journal.blocks.push_back(parse_block(block));
  }
  return journal;
}

std::optional<Journal> read_journal(ReadOnlyFileSystem& fs, const Path& path) {
  if (!fs.info(path, Links::kKeep).is_file()) return std::nullopt;
  return parse_journal(read_file(fs, path, limit::kIndexBytes), path);
}

std::string journal_line(const JournalHeader& header) {
  return checksummed_line({{"format", kJournalFormat},
                           {"version", kJournalVersion},
                           {"plan", header.plan},
                           {"command", header.command},
                           {"files", header.files}});
}

std::string journal_lines(const std::vector<DoneBlock>& blocks) {
  std::string lines;
  for (const DoneBlock& block : blocks) {
    std::vector<std::string> digests;
    for (const Digest& digest : block.digests) digests.push_back(to_hex(digest));
    lines += checksummed_line({{"file", block.file}, {"block", block.number}, {"xxh128", digests}});
  }
  return lines;
}

}  // namespace checkpoint
