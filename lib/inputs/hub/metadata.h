// What huggingface_hub left beside a download: its origin, and each file's size and hash.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/commands.h"
#include "io/listing.h"

namespace checkpoint {

struct HubFile {
  std::optional<std::uint64_t> size;
  std::string etag;  // 64 hex digits of SHA-256, or 40 of git's blob SHA-1
};

struct HubMetadata {
  Path folder;
  Origin origin;
  bool in_cache = false;
  std::map<std::string, HubFile, std::less<>> files;
  std::vector<std::string> partial_files;  // what an interrupted download left behind

  [[nodiscard]] std::optional<std::uint64_t> size_of(std::string_view name) const;
  // Fetches just these files again, whatever is there now.
  [[nodiscard]] std::string refetch_command(const std::vector<std::string>& names) const;
};

// What the path of a snapshot in the cache tells. Empty for any other path.
Origin origin_of_snapshot(const Path& folder);

// Records that cannot be read are passed over, as huggingface_hub does.
HubMetadata read_hub_metadata(ReadOnlyFileSystem& fs, const Listing& listing);

}  // namespace checkpoint
