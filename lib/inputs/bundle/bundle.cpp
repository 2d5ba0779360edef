#include "inputs/bundle/bundle.h"

#include <zstd.h>

#include <algorithm>
#include <stdexcept>

#include "base/limits.h"
#include "formats/safetensors/header.h"
#include "inputs/bundle/recording.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::string_view kZstdMagic = "\x28\xB5\x2F\xFD";
constexpr int kLevel = 9;

// If a safetensors file's length field is damaged, the "header" that was read may run on into the
// weights, which a bundle must not hold. So cut an invalid header at its first non-text byte.
void trim_false_headers(Recording& recording) {
  for (auto& [path, excerpts] : recording.excerpts) {
    const auto header = excerpts.find(sizeof(std::uint64_t));
    if (header == excerpts.end() || !path.ends_with(".safetensors")) continue;
    std::string& text = header->second.bytes;
    if (parse_header(text, 0).data_start != 0) continue;
    const auto is_binary = [](unsigned char c) { return c < '\t' || c > '~'; };
    text.erase(std::ranges::find_if(text, is_binary), text.end());
  }
}

std::string compress(std::string_view text) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kLevel);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), packed.data(), packed.size(), text.data(), text.size());
  if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  packed.resize(size);
  return packed;
}

}  // namespace

bool is_bundle(ReadOnlyFileSystem& fs, const Path& path) {
  const FileInfo info = fs.info(path, Links::kFollow);
  return info.is_file() && info.size >= kZstdMagic.size() &&
         FileReader(fs, path).read_text(0, kZstdMagic.size()) == kZstdMagic;
}

Bundle read_bundle(ReadOnlyFileSystem& fs, const Path& path) {
  return unpack_bundle(read_file(fs, path, limit::kBundleBytes), path);
}

Bundle unpack_bundle(std::string_view packed, const std::string& file) {
  const unsigned long long size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size == ZSTD_CONTENTSIZE_ERROR || size == ZSTD_CONTENTSIZE_UNKNOWN) {
    refuse_bundle(file, "it does not state its unpacked size");
  }
  limit::enforce(size, limit::kBundleBytes, "the unpacked size in bytes", file);
  // The buffer is not initialized, so a falsely large size commits no memory.
  const AlignedBuffer text(size + 1);
  const std::size_t result =
      ZSTD_decompress(text.bytes().data(), size, packed.data(), packed.size());
  if (ZSTD_isError(result) != 0) refuse_bundle(file, "it is cut short or altered");
  const auto recording = std::make_shared<Recording>(
      parse_recording({reinterpret_cast<const char*>(text.bytes().data()), result}, file));
  return {recording->subject, play_back(recording)};
}

std::string record_bundle(ReadOnlyFileSystem& fs, const Path& subject,
                          const std::function<void(ReadOnlyFileSystem&)>& read_input) {
  const auto recording = std::make_shared<Recording>(Recording{subject});
  read_input(*play_back(recording, &fs));
  trim_false_headers(*recording);
  return compress(serialize_recording(*recording));
}

}  // namespace checkpoint
