// What huggingface_hub left beside a download: its origin, and each file's size and hash.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/listing.h"

namespace checkpoint {

// Either may be unknown, and is then empty.
struct Origin {
  std::string repository;
  std::string revision;
};

struct HubFile {
  std::optional<std::uint64_t> size;
  std::string etag;  // 64 hex digits of SHA-256, or 40 of git's blob SHA-1
};

struct HubRecord {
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
HubRecord read_hub_record(FileSystem& fs, const Listing& listing);

// `hf download` of `names`, into the cache if `folder` is empty. Where the repository is unknown,
// the command asks for it as $REPO.
std::string download_command(const Origin& origin, const std::vector<std::string>& names,
                             const Path& folder);

}  // namespace checkpoint
