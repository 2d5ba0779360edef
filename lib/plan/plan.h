// Every output file, byte for byte, worked out from headers alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/ftw/checksums.h"
#include "io/listing.h"
#include "io/source_file.h"
#include "plan/binding.h"
#include "plan/extents.h"

namespace checkpoint {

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
  bool prefers_link = false;  // link to that source whatever the TableMode

  void append(RegionKind kind, std::string name, const ContentPtr& content);
};

struct Plan {
  std::vector<SourceFile> sources;  // indexed by FileId
  std::vector<OutputFile> files;
  std::uint64_t block_bytes = kDefaultBlockBytes;

  FileId add_source(SourceFile source);
  // Throws io.changed.
  void require_sources_unchanged() const;
  [[nodiscard]] bool has_remote_source() const;
  [[nodiscard]] std::uint64_t total_bytes() const;

  [[nodiscard]] Checksums blank_checksums() const;
  // A digest of the block size, each source's file name and version, and the names and sizes of all
  // output regions. Types and transforms are not included. A resume log is valid only for a plan
  // with the same identity.
  [[nodiscard]] std::string identity() const;
};

// The sources that any byte of these files comes from.
std::set<FileId> sources_of(const std::vector<OutputFile>& files);

// A plan without output files, whose sources are the catalog's files.
Plan start_plan(const Catalog& catalog, std::uint64_t block_bytes);

// The shards and the copied files of an FTW directory, as parts of a plan.

// Plans the shard files of `index`. Each tensor's region is filled from the entry of `tensors` with
// the same name, and is left without content if there is none.
std::vector<OutputFile> plan_shards(const FtwIndex& index, const std::vector<BoundTensor>& tensors);

// Plans a copy of `file`, and adds it to the plan's sources. The copy of a JSON file drops any
// byte-order mark, which Python's parser refuses.
OutputFile plan_copy(ReadOnlyFileSystem& fs, Plan& plan, const Path& folder,
                     const ListedFile& file);

}  // namespace checkpoint
