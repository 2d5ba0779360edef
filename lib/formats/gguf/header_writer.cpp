#include "formats/gguf/header.h"

namespace checkpoint {
namespace {

template <typename T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void put_text(std::string& out, std::string_view text) {
  put<std::uint64_t>(out, text.size());
  out += text;
}

}  // namespace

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
