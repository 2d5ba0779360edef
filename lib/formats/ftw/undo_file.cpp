#include "formats/ftw/undo_file.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/ftw/format.h"
#include "formats/ftw/journal.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::string_view kUndoFormat = "freetoken_undo";
constexpr std::uint64_t kUndoVersion = 1;
constexpr std::uint64_t kSavedPieceBytes = 4 << 20;

std::string undo_header(const UndoRecord& record) {
  JsonOut saved = JsonOut::array();
  for (const SavedFile& file : record.saved) {
    JsonOut ranges = JsonOut::array();
    for (const SavedRange& range : file.ranges)
      ranges.push_back(
          {{"offset", range.offset}, {"bytes", range.bytes}, {"zeros", range.is_zeros}});
    saved.push_back({{"name", file.name},
                     {"size", file.size},
                     {"whole", file.is_whole},
                     {"part", file.is_part},
                     {"ranges", ranges}});
  }
  return checked_line(to_text({{"format", kUndoFormat},
                               {"version", kUndoVersion},
                               {"repair", record.repair},
                               {"fingerprint", record.fingerprint},
                               {"trusted", record.trusted},
                               {"set_aside", record.set_aside},
                               {"created", record.created},
                               {"copies", record.copies},
                               {"layouts", record.layouts},
                               {"saved", saved}}));
}

[[noreturn]] void fail_damaged_undo(const Path& path) {
  fail(code::kUndoImpossible,
       {.message = fmt::format("{} is damaged, so nothing can be put back from it", path),
        .files = {path},
        .fix = "restore it from a backup, or delete it and repair from the right source"});
}

std::string read_first_line(ReadOnlyFileSystem& fs, const Path& path) {
  constexpr std::uint64_t kStep = 64 << 10;
  const std::uint64_t size = std::min(fs.info(path, Links::kFollow).size, limit::kIndexBytes);
  FileReader file(fs, path);
  for (std::string line; line.size() < size;) {
    const std::string more = file.read_text(line.size(), std::min(kStep, size - line.size()));
    const std::size_t end = more.find('\n');
    line += more.substr(0, end);
    if (end != std::string::npos) return line;
  }
  fail_damaged_undo(path);
}

// Cuts each range into the pieces that have a checksum each.
void for_each_saved_piece(const SavedFile& file,
                          const std::function<void(const SavedRange&)>& visit) {
  for (const SavedRange& range : file.ranges) {
    for (std::uint64_t done = 0; done < range.bytes; done += kSavedPieceBytes)
      visit({range.offset + done, std::min(kSavedPieceBytes, range.bytes - done), range.is_zeros});
  }
}

}  // namespace

std::uint64_t UndoRecord::file_bytes() const {
  std::uint64_t bytes = undo_header(*this).size();
  for (const SavedFile& file : saved) {
    for_each_saved_piece(file, [&](const SavedRange& piece) {
      bytes += piece.is_zeros ? 0 : piece.bytes + sizeof(Digest);
    });
  }
  return bytes;
}

std::string layout_digest(const FtwIndex& index) {
  std::set<std::string> lines;
  for (const FtwShard& shard : index.shards)
    lines.insert(fmt::format("{} {} {}", shard.offset, shard.bytes, shard.file));
  for (const FtwTensor& tensor : index.tensors)
    lines.insert(fmt::format("{} {} {}", tensor.offset, tensor.bytes, tensor.name));
  return hex_digest_of(joined({lines.begin(), lines.end()}, "\n"));
}

std::string copy_digest(ReadOnlyFileSystem& fs, const Path& path) {
  if (fs.info(path, Links::kFollow).size > limit::kJsonBytes) return "";
  return hex_digest_of(without_byte_order_mark(read_file(fs, path, limit::kJsonBytes)));
}

std::vector<std::size_t> undo_file_numbers(const Listing& listing) {
  std::vector<std::size_t> numbers;
  for (const ListedFile& file : listing.files) {
    if (!file.name.ends_with(".undo") || !is_converter_file_name(file.name)) continue;
    const std::string stem = without_extension(base_name(file.name));
    numbers.push_back(parse_number(split(stem, '-').back()).value_or(0));
  }
  return numbers;
}

void write_undo_file(FileSystem& fs, const Path& path, const UndoRecord& record,
                     const Context& context) {
  publish_file(fs, path, [&](OpenFile& output) {
    std::uint64_t end = 0;
    const auto append = [&](Bytes bytes) {
      output.write(end, bytes);
      end += bytes.size();
    };
    append(bytes_of(undo_header(record)));
    for (const SavedFile& file : record.saved) {
      for_each_saved_piece(file, [&](const SavedRange& piece) {
        if (piece.is_zeros) return;
        check_stop(context);
        const Path from = parent_of(path) / file.name;
        const std::string bytes = FileReader(fs, file.is_part ? temporary_name(from) : from)
                                      .read_text(piece.offset, piece.bytes);
        const Digest digest = digest_of(bytes_of(bytes));
        append(bytes_of(bytes));
        append(std::as_bytes(std::span(digest)));
      });
    }
  });
}

UndoRecord read_undo_record(ReadOnlyFileSystem& fs, const Path& path) {
  const Json header = parse_checked_line(read_first_line(fs, path), path);
  if (!header) fail_damaged_undo(path);
  if (header["format"].text() != kUndoFormat || header["version"].integer() != kUndoVersion) {
    fail(code::kUnsupportedFormat,
         {.message = fmt::format("{} was left by a newer release of these tools", path),
          .files = {path},
          .fix = "use that release"});
  }
  UndoRecord record{header["repair"].text(), header["fingerprint"].text()};
  for (const Json& name : header["trusted"].elements()) record.trusted.insert(name.text());
  for (const Json& name : header["set_aside"].members())
    record.set_aside.emplace(name.key(), name.text());
  for (const Json& name : header["created"].elements()) record.created.insert(name.text());
  for (const Json& digest : header["copies"].members())
    record.copies.emplace(digest.key(), digest.text());
  for (const Json& digest : header["layouts"].elements()) record.layouts.insert(digest.text());
  for (const Json& entry : header["saved"].elements()) {
    SavedFile file{entry["name"].text(),
                   entry["size"].integer(),
                   {},
                   entry["whole"].flag_or(false),
                   entry["part"].flag_or(false)};
    for (const Json& json : entry["ranges"].elements()) {
      const SavedRange range{json["offset"].integer(), json["bytes"].integer(),
                             json["zeros"].flag_or(false)};
      if (range.offset + range.bytes > file.size) fail_damaged_undo(path);
      file.ranges.push_back(range);
    }
    record.saved.push_back(std::move(file));
  }
  return record;
}

void read_saved_bytes(ReadOnlyFileSystem& fs, const Path& path, const UndoRecord& record,
                      const PieceVisitor& visit) {
  std::uint64_t position = read_first_line(fs, path).size() + 1;
  const std::uint64_t size = fs.info(path, Links::kFollow).size;
  FileReader input(fs, path);
  for (const SavedFile& file : record.saved) {
    for_each_saved_piece(file, [&](const SavedRange& piece) {
      if (piece.is_zeros)
        return visit(file, piece.offset, bytes_of(std::string(piece.bytes, '\0')));
      if (position + piece.bytes + sizeof(Digest) > size) fail_damaged_undo(path);
      const std::string stored = input.read_text(position, piece.bytes + sizeof(Digest));
      position += stored.size();
      const Bytes bytes = bytes_of(stored).first(piece.bytes);
      const Digest digest = digest_of(bytes);
      if (!same_bytes(std::as_bytes(std::span(digest)), bytes_of(stored).last(sizeof(Digest))))
        fail_damaged_undo(path);
      visit(file, piece.offset, bytes);
    });
  }
}

}  // namespace checkpoint
