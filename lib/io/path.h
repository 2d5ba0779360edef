// A path is UTF-8 text with / between its parts, on every system. So are the names inside a model,
// and the hf:// addresses of the Hub. Nothing here looks at a disk.
#pragma once

#include <string>
#include <string_view>

namespace checkpoint {

using Path = std::string;

// An absolute `name` replaces the folder.
Path operator/(std::string_view folder, std::string_view name);

bool is_absolute(std::string_view path);
// Whether nothing lies above it: it is "/", or the empty parent of a relative name.
bool is_root(std::string_view path);
inline bool is_in_root(std::string_view name) { return name.find('/') == std::string_view::npos; }

// The parts of "a/b.tar.gz" are "a", "b.tar.gz", ".gz" and "a/b.tar".
Path parent_of(std::string_view path);
std::string base_name(std::string_view path);
std::string extension_of(std::string_view path);
Path without_extension(std::string_view path);

// Without ".", "name/.." and doubled slashes.
Path normalized(std::string_view path);
// Whether `path` is `folder` or lies below it. Both must be resolved.
bool is_within(std::string_view path, std::string_view folder);
// What follows `folder` in `path`. A path that is not within it stays as it is.
std::string name_within(std::string_view path, std::string_view folder);

// Whether a name that was read from a file stays within any folder that it is joined to, on every
// system. These do not: /x, ../x, ..\x, C:x, x:stream and CON.
bool is_safe_name(std::string_view name);
// The same for this system alone. It is for the names that a directory records of its own files,
// since a conversion copies a file under whatever name it has.
bool is_safe_name_here(std::string_view name);

}  // namespace checkpoint
