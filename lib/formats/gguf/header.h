// The header of a GGUF file, version 3.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/dtype.h"
#include "io/file_system.h"

namespace checkpoint {

namespace limit {
// Limits for GGUF, in addition to those of base/limits.h: kHeaderBytes bounds the header's length,
// kRank a tensor's rank, and kBytes every size and offset.
inline constexpr std::uint64_t kGgufKeys = 65'536;
inline constexpr std::uint64_t kGgufTensors = 65'536;
inline constexpr std::uint64_t kGgufArrayDepth = 8;
}  // namespace limit

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr std::uint32_t kGgufVersion = 3;
// The default, which general.alignment overrides.
inline constexpr std::uint64_t kGgufAlignment = 32;

// clang-format off
enum class GgufType : std::uint32_t {
  kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kText, kArray, kU64, kI64, kF64,
};
// clang-format on

struct GgufTensor {
  std::string name;
  Shape dims;  // the row's length comes first
  std::uint32_t ggml_type = 0;
  std::uint64_t offset = 0;  // from the start of the data
};

struct GgufHeader {
  // Arrays and booleans are skipped, and stored as monostate. Numbers of every type become doubles.
  using Value = std::variant<std::monostate, std::string, double>;

  std::map<std::string, Value, std::less<>> keys;  // if a key repeats, the first wins
  std::vector<GgufTensor> tensors;
  std::uint64_t alignment = kGgufAlignment;
  std::uint64_t data_start = 0;

  // Both return nullopt if the key is absent or its value is of another kind.
  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
};

// `bytes` is the file or its beginning; `file` is for messages. Throws gguf.bad_header,
// limit.exceeded, unsupported.format, or file.short if the header goes on past `bytes`.
GgufHeader parse_gguf(std::string_view bytes, const std::string& file);
GgufHeader read_gguf(ReadOnlyFileSystem& fs, const Path& path);

struct GgufKey {
  std::string name;
  std::variant<std::string, float> value;
};

// Returns the header, padded up to the start of the tensor data.
std::string serialize_gguf(const std::vector<GgufKey>& keys,
                           const std::vector<GgufTensor>& tensors);

}  // namespace checkpoint
