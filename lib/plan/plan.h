// Every output file, byte for byte, worked out from headers alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/ftw/checksums.h"
#include "plan/extents.h"

namespace checkpoint {

struct SourceFile {
  Path path;
  FileInfo info;  // when the plan was made
};

// What a region holds: `content` from `skip` on, or zeros if there is none.
struct Fill {
  ContentPtr content;
  std::uint64_t skip = 0;
};

struct OutputFile {
  FileLayout layout;
  std::vector<Fill> fills;  // one for each region
  // A source file with exactly these bytes, which can be linked or cloned instead of copied.
  std::optional<FileId> identical_source;

  void append(RegionKind kind, std::string name, const ContentPtr& content);
};

struct Plan {
  std::vector<SourceFile> sources;  // by FileId
  std::vector<OutputFile> files;
  std::uint64_t block_bytes = kDefaultBlockBytes;

  FileId add_source(Path path, const FileInfo& info);
  [[nodiscard]] std::uint64_t total_bytes() const;
  [[nodiscard]] Checksums blank_checksums() const;
  // Changes with any output's layout and any source's size or time.
  [[nodiscard]] std::string identity() const;
};

// No files yet, and the catalog's as its sources.
Plan start_plan(const Catalog& catalog);

}  // namespace checkpoint
