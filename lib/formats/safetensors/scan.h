// Deciding which files of a folder hold its model.
#pragma once

#include "formats/safetensors/catalog.h"
#include "io/listing.h"

namespace checkpoint {

// A *.safetensors file that is not hidden, as macOS's ._ companions are.
bool is_safetensors_name(std::string_view name);

Catalog scan_file(ReadOnlyFileSystem& fs, const Path& path);

// The files that the index names. Throws index.escapes.
Catalog scan_by_index(ReadOnlyFileSystem& fs, const Path& folder);
// The safetensors files in the root, as the engine finds them without an index.
Catalog scan_root(ReadOnlyFileSystem& fs, const Listing& listing);
// By the index if there is one. Otherwise the root, or failing that the only subfolder with
// weights, with the gaps of a numbered set counted as missing files. Throws index.stale.
Catalog scan_download(ReadOnlyFileSystem& fs, const Listing& listing);

}  // namespace checkpoint
