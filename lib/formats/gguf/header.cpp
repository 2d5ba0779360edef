#include "formats/gguf/header.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/limits.h"
#include "base/text.h"
#include "io/files.h"

namespace checkpoint {
namespace {

// The first read covers the header of a file that holds only a table. The header of a whole model
// includes its tokenizer, and can take megabytes.
constexpr std::uint64_t kFirstRead = 64 << 10;
constexpr double kMostAlignment = 1 << 30;
constexpr std::string_view kRestore = "pack or download the file again";

class Parser {
 public:
  Parser(std::string_view bytes, const std::string& file) : bytes_(bytes), file_(file) {}

  GgufHeader parse() {
    read_signature();
    const std::uint64_t tensors = count(limit::kGgufTensors, "the number of tensors");
    const std::uint64_t keys = count(limit::kGgufKeys, "the number of keys");
    GgufHeader header;
    for (std::uint64_t i = 0; i < keys; ++i) {
      std::string name(text());
      header.keys.emplace(std::move(name), value(next<GgufType>(), 0));
    }
    std::set<std::string> names;
    for (std::uint64_t i = 0; i < tensors; ++i) {
      const std::string& name = header.tensors.emplace_back(tensor()).name;
      if (!names.insert(name).second) reject(fmt::format("it has two tensors named {}", name));
    }
    header.alignment = alignment_of(header);
    header.data_start = round_up(used_, header.alignment);
    return header;
  }

 private:
  [[noreturn]] void reject(std::string_view cause) const {
    fail(code::kGgufBadHeader, {.message = fmt::format("{} is not valid GGUF: {}", file_, cause),
                                .files = {file_},
                                .fix = std::string(kRestore)});
  }

  std::string_view take(std::uint64_t size) {
    limit::enforce(used_ + size, limit::kHeaderBytes, "the length of the header", file_);
    if (size > bytes_.size() - used_) {
      fail(code::kFileShort,
           {.message = fmt::format("{} is too short: it ends within its header, after {}", file_,
                                   counted(bytes_.size(), "byte")),
            .files = {file_},
            .fix = std::string(kRestore)});
    }
    used_ += size;
    return bytes_.substr(used_ - size, size);
  }

  template <typename T>
  T next() {
    return load<T>(bytes_of(take(sizeof(T))));
  }

  template <typename T = std::uint64_t>
  std::uint64_t count(std::uint64_t most, std::string_view what) {
    const std::uint64_t number = next<T>();
    limit::enforce(number, most, what, file_);
    return number;
  }

  template <typename T>
  GgufHeader::Value number() {
    return static_cast<double>(next<T>());
  }

  std::string_view text() { return take(count(limit::kHeaderBytes, "the length of a text")); }

  void read_signature() {
    if (!kGgufMagic.starts_with(bytes_.substr(0, kGgufMagic.size()))) {
      reject("it does not begin with \"GGUF\"");
    }
    take(kGgufMagic.size());
    if (const auto version = next<std::uint32_t>(); version != kGgufVersion) {
      fail(code::kUnsupportedFormat,
           {.message = fmt::format("{} is GGUF version {}, and only version {} is supported", file_,
                                   version, kGgufVersion),
            .files = {file_},
            .fix = std::string(kRestore)});
    }
  }

  GgufHeader::Value value(GgufType type, std::uint64_t depth) {
    switch (type) {
        // clang-format off
      case GgufType::kU8: return number<std::uint8_t>();
      case GgufType::kI8: return number<std::int8_t>();
      case GgufType::kU16: return number<std::uint16_t>();
      case GgufType::kI16: return number<std::int16_t>();
      case GgufType::kU32: return number<std::uint32_t>();
      case GgufType::kI32: return number<std::int32_t>();
      case GgufType::kU64: return number<std::uint64_t>();
      case GgufType::kI64: return number<std::int64_t>();
      case GgufType::kF32: return number<float>();
      case GgufType::kF64: return number<double>();
      case GgufType::kText: return std::string(text());
      case GgufType::kBool: take(1); return {};
      case GgufType::kArray: skip_array(depth + 1); return {};
        // clang-format on
    }
    reject(fmt::format("a key has the unknown type {}", static_cast<std::uint32_t>(type)));
  }

  void skip_array(std::uint64_t depth) {
    limit::enforce(depth, limit::kGgufArrayDepth, "the nesting of arrays", file_);
    const auto type = next<GgufType>();
    for (auto left = count(limit::kHeaderBytes, "the length of an array"); left > 0; --left) {
      value(type, depth);
    }
  }

  GgufTensor tensor() {
    GgufTensor found{.name = std::string(text())};
    found.dims.resize(count<std::uint32_t>(limit::kRank, "the rank of a tensor"));
    for (std::uint64_t& dim : found.dims) dim = count(limit::kBytes, "a tensor's dimension");
    found.ggml_type = next<std::uint32_t>();
    found.offset = count(limit::kBytes, "a tensor's offset");
    return found;
  }

  [[nodiscard]] std::uint64_t alignment_of(const GgufHeader& header) const {
    const double declared = header.number("general.alignment").value_or(0);
    if (declared < 0 || declared > kMostAlignment || declared != std::floor(declared)) {
      reject(fmt::format("general.alignment is {}", declared));
    }
    return declared == 0 ? kGgufAlignment : static_cast<std::uint64_t>(declared);
  }

  std::string_view bytes_;
  const std::string& file_;
  std::uint64_t used_ = 0;
};

template <typename T>
std::optional<T> value_at(const GgufHeader& header, std::string_view key) {
  const auto found = header.keys.find(key);
  const T* value = found == header.keys.end() ? nullptr : std::get_if<T>(&found->second);
  return value == nullptr ? std::nullopt : std::optional(*value);
}

template <typename T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void put_text(std::string& out, std::string_view text) {
  put<std::uint64_t>(out, text.size());
  out += text;
}

}  // namespace

std::optional<std::string> GgufHeader::text(std::string_view key) const {
  return value_at<std::string>(*this, key);
}

std::optional<double> GgufHeader::number(std::string_view key) const {
  return value_at<double>(*this, key);
}

GgufHeader parse_gguf(std::string_view bytes, const std::string& file) {
  return Parser(bytes, file).parse();
}

// The header does not state its length, so parse longer and longer prefixes of the file until one
// holds all of it.
GgufHeader read_gguf(ReadOnlyFileSystem& fs, const Path& path) {
  FileReader file(fs, path);
  const std::uint64_t most = std::min(fs.info(path, Links::kFollow).size, limit::kHeaderBytes);
  for (std::uint64_t bytes = kFirstRead;; bytes *= 4) {
    try {
      return parse_gguf(file.read_text(0, std::min(bytes, most)), path);
    } catch (const Failure& failure) {
      if (!failure.is(code::kFileShort) || bytes >= most) throw;
    }
  }
}

std::string serialize_gguf(const std::vector<GgufKey>& keys,
                           const std::vector<GgufTensor>& tensors) {
  std::string out(kGgufMagic);
  put(out, kGgufVersion);
  put<std::uint64_t>(out, tensors.size());
  put<std::uint64_t>(out, keys.size());
  for (const GgufKey& key : keys) {
    put_text(out, key.name);
    if (const auto* text = std::get_if<std::string>(&key.value)) {
      put(out, GgufType::kText);
      put_text(out, *text);
    } else {
      put(out, GgufType::kF32);
      put(out, std::get<float>(key.value));
    }
  }
  for (const GgufTensor& tensor : tensors) {
    put_text(out, tensor.name);
    put(out, static_cast<std::uint32_t>(tensor.dims.size()));
    for (const std::uint64_t dim : tensor.dims) put(out, dim);
    put(out, tensor.ggml_type);
    put(out, tensor.offset);
  }
  out.resize(round_up(out.size(), kGgufAlignment));
  return out;
}

}  // namespace checkpoint
