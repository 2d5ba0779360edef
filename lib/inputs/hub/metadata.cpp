#include "inputs/hub/metadata.h"

#include <fmt/core.h>

#include "base/text.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::string_view kCachePrefix = "models--";
constexpr std::size_t kMostNamesInCommand = 500;

bool is_etag(std::string_view text) { return is_hex(text, 64) || is_hex(text, 40); }

std::vector<std::string> list_if_present(FileSystem& fs, const Path& folder) {
  if (!fs.info(folder, Links::kFollow).is_directory()) return {};
  return fs.list(folder);
}

void read_cache_links(FileSystem& fs, const Listing& listing, HubRecord& record) {
  for (const ListedFile& file : listing.files) {
    const Path path = listing.folder / file.name;
    if (fs.info(path, Links::kKeep).type != FileType::kLink) continue;
    const Path blob = fs.link_target(path);
    if (blob.parent_path().filename() == "blobs" && is_etag(blob.filename().native())) {
      record.files[file.name].etag = blob.filename();
    }
  }
}

void read_metadata_files(FileSystem& fs, const Listing& listing, const Path& folder,
                         HubRecord& record) {
  for (const ListedFile& file : listing.files) {
    const Path path = folder / (file.name + ".metadata");
    const FileInfo info = fs.info(path, Links::kFollow);
    if (!info.is_file() || info.size > kPageBytes) continue;
    std::string text = read_file(fs, path, kPageBytes);
    std::erase(text, '\r');
    const std::vector<std::string_view> lines = split(text, '\n');
    if (lines.size() < 2 || !is_hex(lines[0], 40) || !is_etag(lines[1])) continue;
    record.files[file.name].etag = lines[1];
    if (record.origin.revision.empty() || file.name.ends_with(".safetensors")) {
      record.origin.revision = lines[0];
    }
  }
}

// A file's own record wins, since files of a folder may come from different commits.
void read_tree(FileSystem& fs, const Path& trees, HubRecord& record) {
  const std::vector<std::string> names = list_if_present(fs, trees);
  if (record.origin.revision.empty() && names.size() == 1 &&
      is_hex(Path(names[0]).stem().native(), 40)) {
    record.origin.revision = Path(names[0]).stem();
  }
  const Path path = trees / (record.origin.revision + ".json");
  if (!fs.info(path, Links::kFollow).is_file()) return;
  objection_of([&] {
    for (const Json& entry : read_json(fs, path)["files"].members()) {
      const std::string etag = entry["lfs_sha256"].or_else(entry["blob_id"]).text();
      if (!is_etag(etag) || !stays_inside(entry.key())) continue;
      HubFile& file = record.files[std::string(entry.key())];
      if (file.etag.empty() || file.etag == etag) file = {entry["size"].whole(), etag};
    }
  });
}

void find_partial_files(FileSystem& fs, const Path& folder, HubRecord& record) {
  for (const std::string& name : list_if_present(fs, folder)) {
    if (name.ends_with(".incomplete")) record.partial_files.push_back(folder / name);
  }
}

}  // namespace

std::optional<std::uint64_t> HubRecord::size_of(std::string_view name) const {
  const auto found = files.find(name);
  return found == files.end() ? std::nullopt : found->second.size;
}

std::string HubRecord::refetch_command(const std::vector<std::string>& names) const {
  std::string command = download_command(origin, names, in_cache ? Path() : folder);
  if (in_cache) {
    const Path cache = folder.parent_path().parent_path().parent_path();
    command += " " + shell_command({"--cache-dir", cache});
  }
  return command + " --force-download";
}

Origin origin_of_snapshot(const Path& folder) {
  const std::string name = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() != "snapshots" || !name.starts_with(kCachePrefix)) return {};
  std::string id = name.substr(kCachePrefix.size());
  if (const auto dashes = id.find("--"); dashes != std::string::npos) id.replace(dashes, 2, "/");
  return {id, folder.filename()};
}

HubRecord read_hub_record(FileSystem& fs, const Listing& listing) {
  HubRecord record{.folder = listing.folder};
  const Path repository = listing.folder.parent_path().parent_path();
  record.origin = origin_of_snapshot(listing.folder);
  record.in_cache = !record.origin.repository.empty();
  read_cache_links(fs, listing, record);
  if (record.in_cache) {
    read_tree(fs, repository / "trees", record);
    find_partial_files(fs, repository / "blobs", record);
  } else {
    const Path notes = listing.folder / ".cache/huggingface";
    read_metadata_files(fs, listing, notes / "download", record);
    read_tree(fs, notes / "trees", record);
    find_partial_files(fs, notes / "download", record);
  }
  return record;
}

std::string download_command(const Origin& origin, const std::vector<std::string>& names,
                             const Path& folder) {
  std::vector<std::string> words;
  if (names.size() <= kMostNamesInCommand) {
    // A name that began with a dash would be read as a flag.
    for (const std::string& name : names) {
      words.push_back(name.starts_with('-') ? "--include=" + name : name);
    }
  }
  if (!origin.revision.empty()) words.insert(words.end(), {"--revision", origin.revision});
  if (!folder.empty()) words.insert(words.end(), {"--local-dir", folder});
  const bool known = !origin.repository.empty() && !origin.repository.starts_with('-');
  return fmt::format("hf download {} {}",
                     known ? shell_command({origin.repository}) : "\"${REPO:?set it to org/name}\"",
                     shell_command(words));
}

}  // namespace checkpoint
