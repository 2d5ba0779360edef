#include "inference/logits_file.h"

#include <fmt/core.h>

#include "formats/safetensors/header.h"
#include "io/files.h"

namespace checkpoint::inference {

void check_logits_path(FileSystem& fs, const Path& path) {
  const Path resolved = fs.resolve(path);
  const FileInfo info = fs.info(resolved, Links::kFollow);
  if (info.exists() && !info.is_file()) {
    fail(code::kUsageInvalid, {.message = fmt::format("--logits: {} is not a file", path.string()),
                               .files = {path.string()},
                               .fix = "name a file, such as logits.safetensors"});
  }
  if (!fs.info(resolved.parent_path(), Links::kFollow).is_directory()) {
    fail(code::kPathNotFound, {.message = fmt::format("--logits: there is no folder {}",
                                                      resolved.parent_path().string()),
                               .files = {path.string()},
                               .fix = "create it, or name a file elsewhere"});
  }
}

void write_logits(FileSystem& fs, const Path& path, std::span<const std::uint32_t> tokens,
                  std::span<const float> logits) {
  const std::vector<std::int64_t> wide(tokens.begin(), tokens.end());
  std::vector<HeaderEntry> entries = {
      {"tokens", DType::kI64, {wide.size()}, 0, std::span(wide).size_bytes()},
      {"logits", DType::kF32, {wide.size(), logits.size() / wide.size()}, 0, logits.size_bytes()}};
  std::string content = lay_out_header(entries);
  content.append(reinterpret_cast<const char*>(wide.data()), entries[0].bytes);
  content.append(reinterpret_cast<const char*>(logits.data()), entries[1].bytes);
  publish_file(fs, fs.resolve(path), content);
}

}  // namespace checkpoint::inference
