#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/findings.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/ftw/checksums.h"

namespace checkpoint {
namespace {

constexpr std::string_view kChecksumsFormat = "freetoken_checksums";
constexpr std::uint64_t kChecksumsVersion = 1;
constexpr std::uint64_t kLargestBlock = std::uint64_t{16} << 20;

// The JSON spellings of FileRole and RegionKind, indexed by the enumerator.
using Spellings = std::array<std::string_view, 4>;
constexpr Spellings kRoles = {"shard", "table", "copy", "index"};
constexpr Spellings kKinds = {"tensor", "padding", "header", "content"};

template <typename Enum>
std::string_view spell(const Spellings& spellings, Enum value) {
  return spellings.at(static_cast<std::size_t>(value));
}

template <typename Enum>
Enum parse_enum(const Spellings& spellings, const Json& json) {
  const auto* found = std::ranges::find(spellings, json.text());
  if (found == spellings.end()) json.reject(joined({spellings.begin(), spellings.end()}, " or "));
  return static_cast<Enum>(found - spellings.begin());
}

// For each region, the digests of its segments.
std::vector<std::vector<std::string>> digests_by_region(const FileChecksums& file,
                                                        std::uint64_t block_bytes) {
  std::vector<std::vector<std::string>> digests(file.layout.regions.size());
  for (std::size_t block = 0; block < file.blocks.size(); ++block) {
    auto digest = file.blocks[block].begin();
    for (const Segment& segment : segments_of(file.layout, block * block_bytes, block_bytes)) {
      digests[segment.region].push_back(to_hex(*digest++));
    }
  }
  return digests;
}

// The seal is a digest that detects damage to the checksum file itself. It covers the values and
// not the JSON text, so it survives reformatting by an editor.
std::string seal_of(const Checksums& checksums) {
  const Provenance& from = checksums.provenance;
  std::string lines = fmt::format("{}\n{}\n{}\n{}\n", checksums.block_bytes, from.source_path,
                                  from.repository, from.revision);
  for (const FileChecksums& file : checksums.files) {
    lines += fmt::format("{} {}\n", spell(kRoles, file.layout.role), file.layout.name);
    const auto digests = digests_by_region(file, checksums.block_bytes);
    for (std::size_t i = 0; i < digests.size(); ++i) {
      const Region& region = file.layout.regions[i];
      lines += fmt::format("{} {} {} {}\n", spell(kKinds, region.kind), region.bytes,
                           joined(digests[i], ""), region.name);
    }
  }
  for (const auto& [name, type] : checksums.tensor_types)
    lines += fmt::format("{} {}\n", torch_name(type), name);
  return hex_digest_of(lines);
}

FileChecksums parse_file(const Json& json, std::uint64_t block_bytes) {
  FileChecksums file{{json["name"].text(), parse_enum<FileRole>(kRoles, json["role"])}};
  for (const Json& entry : json["regions"].elements()) {
    const std::uint64_t offset = file.layout.size();
    const std::uint64_t bytes = entry["bytes"].integer();
    if (bytes == 0 || offset + bytes > limit::kBytes) entry["bytes"].reject("a possible size");
    file.layout.append(parse_enum<RegionKind>(kKinds, entry["kind"]), entry["name"].text_or(""),
                       bytes);
    std::uint64_t block = offset / block_bytes;
    const std::uint64_t end_block = divide_up(offset + bytes, block_bytes);
    const std::vector<Json> digests = entry["xxh128"].elements();
    if (digests.size() != end_block - block) entry["xxh128"].reject("one digest for each block");
    file.blocks.resize(end_block);
    for (const Json& hex : digests) {
      const std::optional<Digest> digest = parse_digest(hex.text());
      if (!digest) hex.reject("32 hexadecimal digits");
      file.blocks[block++].push_back(*digest);
    }
  }
  return file;
}

}  // namespace

std::string_view role_name(FileRole role) { return spell(kRoles, role); }

std::string serialize_checksums(const Checksums& checksums) {
  JsonOut files = JsonOut::array();
  for (const FileChecksums& file : checksums.files) {
    const auto digests = digests_by_region(file, checksums.block_bytes);
    JsonOut regions = JsonOut::array();
    for (std::size_t i = 0; i < digests.size(); ++i) {
      const Region& region = file.layout.regions[i];
      regions.push_back({{"kind", spell(kKinds, region.kind)},
                         {"name", text_or_null(region.name)},
                         {"bytes", region.bytes},
                         {"xxh128", digests[i]}});
    }
    files.push_back({{"name", file.layout.name},
                     {"role", spell(kRoles, file.layout.role)},
                     {"regions", std::move(regions)}});
  }
  std::map<std::string, std::string> types;
  for (const auto& [name, type] : checksums.tensor_types) types.emplace(name, torch_name(type));
  return to_text({{"format", kChecksumsFormat},
                  {"version", kChecksumsVersion},
                  {"block_bytes", checksums.block_bytes},
                  {"seal", seal_of(checksums)},
                  {"source_model_path", text_or_null(checksums.provenance.source_path)},
                  {"source_repository", text_or_null(checksums.provenance.repository)},
                  {"source_revision", text_or_null(checksums.provenance.revision)},
                  {"files", std::move(files)},
                  {"tensor_types", JsonOut::object_t(types.begin(), types.end())}});
}

Checksums parse_checksums(const Json& json) {
  if (json["format"].text() != kChecksumsFormat) json["format"].reject(kChecksumsFormat);
  if (json["version"].integer() != kChecksumsVersion) {
    fail(code::kUnsupportedFormat,
         {.message = fmt::format("{} is of version {}, and only version {} is supported",
                                 json.file(), json["version"].integer(), kChecksumsVersion),
          .files = {json.file()},
          .fix = "use a newer release of these tools"});
  }
  Checksums checksums{json["block_bytes"].integer()};
  if (checksums.block_bytes == 0 || checksums.block_bytes % kFtwAlignment != 0 ||
      checksums.block_bytes > kLargestBlock) {
    json["block_bytes"].reject("a multiple of 4096, up to 16 MiB");
  }
  for (const Json& file : json["files"].elements()) {
    checksums.files.push_back(parse_file(file, checksums.block_bytes));
  }
  checksums.provenance = {json["source_model_path"].text_or(""),
                          json["source_repository"].text_or(""),
                          json["source_revision"].text_or("")};
  for (const Json& type : json["tensor_types"].members())
    checksums.tensor_types.emplace(type.key(), parse_torch_type(type));
  if (json["seal"].text() != seal_of(checksums)) {
    fail(code::kChecksumsDamaged,
         {.message = fmt::format("{} does not match its own seal", json.file())});
  }
  return checksums;
}

}  // namespace checkpoint
