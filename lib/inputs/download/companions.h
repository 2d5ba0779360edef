// Companions are the files of a download other than its weights and their index. This sorts them by
// what a conversion does with each.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/safetensors/catalog.h"
#include "io/listing.h"

namespace checkpoint {

struct Companions {
  std::vector<ListedFile> small_files;     // all that could be copied; see `choose_copies`
  std::vector<ListedFile> unreadable;      // broken links, pipes and devices
  std::vector<std::string> other_weights;  // safetensors that the catalog does not use
  std::vector<std::string> litter;         // files that are never copied, each as "name: reason"
};

// Weights that no tool here reads count as small files if `include`, of --include, matches them.
Companions sort_companions(const Listing& listing, const Catalog& catalog,
                           std::span<const std::string> include);

// Returns the partial or control file that shows that `name` is still being downloaded, if any.
// Pass `looks_whole` if `name` seems complete; then only aria2's control file counts.
std::optional<std::string> find_partial_file(const Listing& listing, const std::string& name,
                                             bool looks_whole);

// Throws tokenizer.missing or tokenizer.damaged, without a fix, unless the folder has a tokenizer
// that transformers can load.
void require_tokenizer(ReadOnlyFileSystem& fs, const Listing& listing);

}  // namespace checkpoint
