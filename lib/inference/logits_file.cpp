#include "inference/logits_file.h"

#include <fmt/format.h>

#include "formats/safetensors/header.h"
#include "io/files.h"
#include "io/side_output.h"

namespace checkpoint::inference {

namespace {

// Other programs save logits under the same two names, but do not pad the header to a page.
bool is_logits_file(ReadOnlyFileSystem& fs, const Path& path) {
  if (fs.info(path, Links::kFollow).size < kPageBytes) return false;
  const std::string page = FileReader(fs, path).read_text(0, kPageBytes);
  const std::string_view header = std::string_view(page).substr(sizeof(std::uint64_t));
  bool is_ours = false;
  input_fault([&] {
    const Json entries = Json::parse(header, path);
    is_ours = load<std::uint64_t>(bytes_of(page)) == header.size() &&
              entries.members().size() == 2 && entries["tokens"] && entries["logits"];
  });
  return is_ours;
}

SideOutput logits_output(const Path& path) { return {"--logits", path, is_logits_file}; }

}  // namespace

void check_logits_path(FileSystem& fs, const Path& path) {
  const Path resolved = fs.resolve(path);
  const FileInfo info = fs.info(resolved, Links::kFollow);
  if (info.exists() && !info.is_file()) {
    fail(code::kUsageInvalid, {.message = fmt::format("--logits: {} is not a file", path),
                               .files = {path},
                               .fix = "name a file, such as logits.safetensors"});
  }
  if (!fs.info(parent_of(resolved), Links::kFollow).is_directory()) {
    fail(code::kPathNotFound,
         {.message = fmt::format("--logits: there is no folder {}", parent_of(resolved)),
          .files = {path},
          .fix = "create it, or name a file elsewhere"});
  }
  require_replaceable(fs, logits_output(path));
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
  write_side_output(fs, logits_output(path), content);
}

}  // namespace checkpoint::inference
