#include "formats/ftw/journal.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::string_view kJournalFormat = "freetoken_resume";

std::string checksummed_line(const JsonOut& json) { return checked_line(to_text(json)); }

std::vector<Digest> parse_logged_digests(const Json& line) {
  std::vector<Digest> digests;
  for (const Json& hex : line["xxh128"].elements()) {
    const std::optional<Digest> digest = parse_digest(hex.text());
    if (!digest) hex.reject("32 hexadecimal digits");
    digests.push_back(*digest);
  }
  return digests;
}

std::vector<std::string> digests_as_hex(const std::vector<Digest>& digests) {
  std::vector<std::string> texts;
  for (const Digest& digest : digests) texts.push_back(to_hex(digest));
  return texts;
}

HashedPart parse_hashed_part(const Json& line) {
  HashedPart part{.source = line["source"].integer(),
                  .offset = line["offset"].integer(),
                  .bytes = line["bytes"].integer(),
                  .pieces = parse_logged_digests(line),
                  .differs = line["differs"].truthy()};
  const std::vector<Json> words = line["sha256_state"].elements();
  if (words.size() != part.state.size()) line["sha256_state"].reject("eight numbers");
  for (std::size_t i = 0; i < words.size(); ++i)
    part.state[i] = static_cast<std::uint32_t>(words[i].integer());
  return part;
}

}  // namespace

std::string checked_line(std::string_view json_text) {
  return fmt::format("{} {}\n", hex_digest_of(json_text), json_text);
}

Json parse_checked_line(std::string_view line, const std::string& file) {
  constexpr std::size_t kChecksumDigits = 32;
  if (line.size() <= kChecksumDigits) return {};
  const std::string_view text = line.substr(kChecksumDigits + 1);
  return line.starts_with(hex_digest_of(text) + ' ') ? Json::parse(text, file) : Json();
}

Journal parse_journal(std::string_view text, const std::string& file) {
  const std::vector<std::string_view> lines = split(text, '\n');
  const Json header = parse_checked_line(lines.front(), file);
  if (!header) return {};
  if (header["format"].text() != kJournalFormat || header["version"].integer() > kJournalVersion) {
    fail(code::kUnsupportedFormat,
         {.message = fmt::format("{} was left by a newer release of these tools", file),
          .files = {file},
          .fix = "finish the run with that release"});
  }
  Journal journal{{header["plan"].text(), header["command"].texts(), header["files"].texts(),
                   header["stream"].text_or(""), header["asked"].text_or(""),
                   header["version"].integer()}};
  const bool marks_suspects = journal.header.version >= 3;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const Json entry = parse_checked_line(line, file);
    if (!entry) break;
    if (entry["source"]) {
      journal.parts.push_back(parse_hashed_part(entry));
    } else {
      journal.blocks.push_back({entry["file"].integer(), entry["block"].integer(),
                                parse_logged_digests(entry),
                                !marks_suspects || entry["suspect"].truthy()});
    }
  }
  return journal;
}

std::optional<Journal> read_journal(ReadOnlyFileSystem& fs, const Path& path) {
  if (!fs.info(path, Links::kKeep).is_file()) return std::nullopt;
  return parse_journal(read_file(fs, path, limit::kIndexBytes), path);
}

std::string journal_line(const JournalHeader& header) {
  JsonOut line = {{"format", kJournalFormat},
                  {"version", header.version},
                  {"plan", header.plan},
                  {"command", header.command},
                  {"files", header.files}};
  if (!header.stream.empty()) line["stream"] = header.stream;
  if (!header.asked.empty()) line["asked"] = header.asked;
  return checksummed_line(line);
}

std::string journal_lines(const std::vector<DoneBlock>& blocks) {
  std::string lines;
  for (const DoneBlock& block : blocks) {
    JsonOut line = {
        {"file", block.file}, {"block", block.number}, {"xxh128", digests_as_hex(block.digests)}};
    if (block.is_suspect) line["suspect"] = true;
    lines += checksummed_line(line);
  }
  return lines;
}

std::string journal_lines(const std::vector<HashedPart>& parts) {
  std::string lines;
  for (const HashedPart& part : parts) {
    JsonOut line = {{"source", part.source},
                    {"offset", part.offset},
                    {"bytes", part.bytes},
                    {"sha256_state", part.state},
                    {"xxh128", digests_as_hex(part.pieces)}};
    if (part.differs) line["differs"] = true;
    lines += checksummed_line(line);
  }
  return lines;
}

}  // namespace checkpoint
