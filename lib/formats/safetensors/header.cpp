#include "formats/safetensors/header.h"

#include <fmt/format.h>
#include <simdjson.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "io/files.h"

namespace checkpoint {
namespace {

namespace dom = simdjson::dom;

constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kSniffedBytes = 64;

[[noreturn]] void refuse(std::string cause) {
  fail(code::kFileBadHeader, {.message = std::move(cause)});
}

std::vector<std::uint64_t> read_numbers(dom::object fields, std::string_view tensor,
                                        std::string_view key) {
  dom::array list;
  if (fields[key].get(list) != simdjson::SUCCESS) {
    refuse(fmt::format("the header gives {} no list for {}", tensor, key));
  }
  std::vector<std::uint64_t> numbers;
  numbers.reserve(std::min(list.size(), limit::kRank));
  for (const dom::element element : list) {
    if (element.get(numbers.emplace_back()) != simdjson::SUCCESS || numbers.size() > limit::kRank) {
      refuse(fmt::format("{} of {} must be at most {} whole numbers", key, tensor, limit::kRank));
    }
  }
  return numbers;
}

// The entry's offset is relative to the start of the data. `parse_header` makes it absolute.
HeaderEntry read_entry(std::string_view name, dom::element value) {
  dom::object fields;
  std::string_view type_name;
  if (value.get(fields) != simdjson::SUCCESS ||
      fields["dtype"].get(type_name) != simdjson::SUCCESS) {
    refuse(fmt::format("the header gives {} no dtype", name));
  }
  const std::optional<DType> type = dtype_from_safetensors(type_name);
  if (!type) refuse(fmt::format("{} has the unknown type \"{}\"", name, type_name));
  Shape shape = read_numbers(fields, name, "shape");
  const std::vector<std::uint64_t> span = read_numbers(fields, name, "data_offsets");
  if (span.size() != 2 || span[0] > span[1] || span[1] > limit::kBytes) {
    refuse(fmt::format("{} has impossible data_offsets {}", name, describe(span)));
  }
  const std::uint64_t bytes = span[1] - span[0];
  if (checked_byte_count(*type, shape) != bytes) {
    refuse(fmt::format("the type and shape of {}, {}, do not match its size of {}", name,
                       describe(*type, shape), counted(bytes, "byte")));
  }
  return {std::string(name), *type, std::move(shape), span[0], bytes};
}

void check_metadata(dom::element metadata) {
  if (metadata.is_null()) return;
  dom::object fields;
  bool all_text = metadata.get(fields) == simdjson::SUCCESS;
  if (all_text) {
    for (const dom::key_value_pair field : fields) all_text &= field.value.is_string();
  }
  if (!all_text) refuse("the header's __metadata__ must map strings to strings");
}

std::vector<HeaderEntry> read_entries(std::string_view text) {
  dom::parser parser;
  dom::object root;
  const simdjson::error_code error = parser.parse(text.data(), text.size()).get(root);
  if (error != simdjson::SUCCESS || text.starts_with(kByteOrderMark)) {
    refuse("the header is not one JSON object in UTF-8");
  }
  std::vector<HeaderEntry> entries;
  entries.reserve(root.size());
  NameTable names;
  for (const dom::key_value_pair field : root) {
    if (names.find(field.key)) refuse(fmt::format("the header names {} twice", field.key));
    names.add(field.key, 0);
    if (field.key == "__metadata__") {
      check_metadata(field.value);
    } else {
      entries.push_back(read_entry(field.key, field.value));
    }
  }
  return entries;
}

// Sorts the entries by offset, and refuses gaps and overlaps. Returns the size of the data.
std::uint64_t sort_and_check_tiling(std::vector<HeaderEntry>& entries) {
  const auto place = [](const HeaderEntry& entry) { return std::pair(entry.offset, entry.bytes); };
  if (!std::ranges::is_sorted(entries, {}, place)) std::ranges::stable_sort(entries, {}, place);
  std::uint64_t end = 0;
  std::string_view previous;
  for (const HeaderEntry& entry : entries) {
    if (entry.offset < end) refuse(fmt::format("{} overlaps {}", entry.name, previous));
    if (entry.offset > end) {
      refuse(
          fmt::format("a hole of {} precedes {}", counted(entry.offset - end, "byte"), entry.name));
    }
    end += entry.bytes;
    previous = entry.name;
  }
  return end;
}

std::optional<FileFault> check_size(const Header& header, std::uint64_t expected,
                                    std::uint64_t size) {
  if (size == expected) return std::nullopt;
  if (size > expected) {
    return FileFault{code::kFileLong, fmt::format("{} bytes, with {} extra after its last tensor",
                                                  with_commas(size), with_commas(size - expected))};
  }
  const auto first_cut = std::ranges::find_if(
      header.entries, [&](const HeaderEntry& entry) { return entry.offset + entry.bytes > size; });
  return FileFault{code::kFileShort,
                   fmt::format("{} of {} bytes; it ends before the end of {}", with_commas(size),
                               with_commas(expected), first_cut->name)};
}

// Guesses what a file really is from its first bytes, when they are not a plausible header length.
std::optional<std::string_view> guess_file_type(std::string_view first_bytes) {
  using namespace std::string_view_literals;
  const std::string_view text = without_byte_order_mark(first_bytes);
  const std::string_view start =
      text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (start.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer: the repository was cloned without `git lfs pull`";
  }
  if (start.starts_with('<')) return "a web page (HTML), probably a saved login or error page";
  if (start.starts_with("{\"")) return "a JSON message, probably a saved error from the server";
  if (first_bytes.starts_with("GGUF")) return "a GGUF file";
  if (first_bytes.starts_with("PK\3\4")) return "a ZIP archive, such as a PyTorch .bin";
  if (first_bytes.starts_with("\0\5\x16\7"sv)) return "a macOS resource file";
  return std::nullopt;
}

Header faulty(const Code& code, std::string cause) {
  return {.fault = FileFault{code, std::move(cause)}};
}

std::uint32_t hash_of(std::string_view name) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(name));
}

}  // namespace

Header parse_header(std::string_view text, std::uint64_t file_size) {
  Header header{.data_start = kLengthBytes + text.size()};
  std::uint64_t data_bytes = 0;
  try {
    header.entries = read_entries(text);
    data_bytes = sort_and_check_tiling(header.entries);
  } catch (const Failure& failure) {
    return faulty(code::kFileBadHeader, failure.what());
  }
  for (HeaderEntry& entry : header.entries) entry.offset += header.data_start;
  header.fault =
      check_size(header, header.data_start + data_bytes, std::max(file_size, header.data_start));
  return header;
}

Header read_header(ReadOnlyFileSystem& fs, const Path& path, std::uint64_t file_size) {
  if (file_size < kLengthBytes) {
    return faulty(code::kFileShort,
                  fmt::format("{}, too few for a header", counted(file_size, "byte")));
  }
  FileReader file(fs, path);
  const auto length = load<std::uint64_t>(bytes_of(file.read_text(0, kLengthBytes)));
  if (length == 0) {
    return faulty(code::kFileNotWeights, "begins with zeros: space set aside but never filled");
  }
  if (length > limit::kHeaderBytes) {
    if (const auto kind = guess_file_type(file.read_text(0, std::min(file_size, kSniffedBytes)))) {
      return faulty(code::kFileNotWeights, std::string(*kind));
    }
    return faulty(code::kFileBadHeader,
                  fmt::format("claims a header of {}, where the format allows {} bytes",
                              byte_size(length), with_commas(limit::kHeaderBytes)));
  }
  if (length > file_size - kLengthBytes) {
    return faulty(code::kFileShort, fmt::format("{} bytes, which end inside its header of {}",
                                                with_commas(file_size), with_commas(length)));
  }
  return parse_header(file.read_text(kLengthBytes, length), file_size);
}

std::string lay_out_header(std::vector<HeaderEntry>& entries) {
  nlohmann::json fields = nlohmann::json::object();
  std::uint64_t end = 0;
  for (HeaderEntry& entry : entries) {
    entry.offset = end;
    end += entry.bytes;
    fields[entry.name] = {{"dtype", safetensors_name(entry.dtype)},
                          {"shape", entry.shape},
                          {"data_offsets", {entry.offset, end}}};
  }
  std::string header = std::string(sizeof(std::uint64_t), '\0') + fields.dump();
  header.resize(round_up(header.size(), kPageBytes), ' ');
  store<std::uint64_t>(std::as_writable_bytes(std::span(header)), 0,
                       header.size() - sizeof(std::uint64_t));
  for (HeaderEntry& entry : entries) entry.offset += header.size();
  return header;
}

std::size_t NameTable::slot_of(std::string_view name, std::uint32_t hash) const {
  for (std::size_t place = hash;; ++place) {
    place &= slots_.size() - 1;
    const Slot& slot = slots_[place];
    if (slot.name.data() == nullptr || (slot.hash == hash && slot.name == name)) return place;
  }
}

std::optional<std::uint32_t> NameTable::find(std::string_view name) const {
  const Slot& slot = slots_[slot_of(name, hash_of(name))];
  return slot.name.data() == nullptr ? std::nullopt : std::optional(slot.number);
}

void NameTable::add(std::string_view name, std::uint32_t number) {
  if (4 * ++used_ > 3 * slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.name.data() != nullptr) slots_[slot_of(slot.name, slot.hash)] = slot;
    }
  }
  const std::uint32_t hash = hash_of(name);
  slots_[slot_of(name, hash)] = {name, hash, number};
}

}  // namespace checkpoint
