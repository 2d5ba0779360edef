// The checks of a download's values.
#pragma once

#include "base/context.h"
#include "inputs/download/download.h"
#include "inputs/download/hub_hashes.h"

namespace checkpoint {

// Adds the checks "hashes" and "values", in one pass over the files. Tensors that a conversion
// drops may hold anything. Returns what the hashing showed.
HashResults check_download_content(const Download& download, const Context& context,
                                   Report& report);

// The head and the embedding, if the config ties them and the download stores both. Otherwise
// empty.
std::vector<const StoredTensor*> stored_tied_pair(const Download& download);

// Adds values.untied_head if the download stores a tied head that differs from the embedding.
void check_source_head(const Download& download, const Context& context, Report& report);

}  // namespace checkpoint
