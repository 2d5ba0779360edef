// The header of a safetensors file, held to the rules of the format's own library.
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
  std::string cause;  // follows the file's name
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

// Length and header for `entries` stored in their order, padded so that data starts on a page.
// Sets their offsets.
std::string lay_out_header(std::vector<HeaderEntry>& entries);

}  // namespace checkpoint
