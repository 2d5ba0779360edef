// The header of a safetensors file, validated by the same rules as the reference library.
#pragma once

#include <optional>
#include <string>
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

}  // namespace checkpoint
