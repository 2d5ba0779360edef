// The header of a safetensors file, validated by the same rules as the reference library.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "io/file_system.h"

namespace checkpoint {

// What is wrong with one file.
struct FileFault {
  Code code;
  std::string cause;  // printed after the file's name and a colon
};

struct HeaderEntry {
  std::string name;
  DType dtype = DType::kU8;
  Shape shape;
  std::uint64_t offset = 0;  // in the file
  std::uint64_t bytes = 0;
};

struct Header {
  std::uint64_t data_start = 0;      // 0 if the header could not be read
  std::vector<HeaderEntry> entries;  // in data order; kept when only the file's size is wrong
  std::optional<FileFault> fault;
};

Header read_header(ReadOnlyFileSystem& fs, const Path& path, std::uint64_t file_size);
// `text` is what follows the eight bytes of length.
Header parse_header(std::string_view text, std::uint64_t file_size);

// Returns the length field and the header for `entries`, stored in the given order. The header is
// padded so that the data starts on a page boundary. Also sets each entry's offset.
std::string lay_out_header(std::vector<HeaderEntry>& entries);

// An open-addressing hash table from a tensor name to its number. Planning looks up each of a large
// release's 296,475 names three times, and std::unordered_map spent a third of that time on cache
// misses between its nodes.
class NameTable {
 public:
  [[nodiscard]] std::optional<std::uint32_t> find(std::string_view name) const;
  // `name` must be new, and outlive the table.
  void add(std::string_view name, std::uint32_t number);

 private:
  struct Slot {
    std::string_view name;  // data() is null while the slot is free
    std::uint32_t hash = 0;
    std::uint32_t number = 0;
  };

  // The index of the slot that holds `name`, or else of the free slot where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view name, std::uint32_t hash) const;

  std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, never more than 3/4 full
  std::size_t used_ = 0;
};

}  // namespace checkpoint
