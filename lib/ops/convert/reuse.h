// Takes what is unchanged from another FTW directory, which is only read. The output has the same
// bytes as without it.
//
// Nothing is taken on the directory's word. Against a local source, whole files are compared byte
// for byte. Against the Hub, a table file must match the Hub's hash, and a tensor must have the
// same origin digest and pass the directory's checksums.
#pragma once

#include "inputs/directory/directory.h"
#include "ops/convert/conversion.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

// Throws a usage error unless `typed` is a local FTW directory that lies apart from `output`.
std::unique_ptr<Directory> open_reused_directory(FileSystem& fs, const std::string& typed,
                                                 const Path& output);

// Changes the plan to read from `old` where it can, and to link whole files. Returns how many bytes
// of the output come from there.
std::uint64_t reuse_from(const Directory& old, const Download& download, Conversion& conversion,
                         const Context& context);

// Why `reuse_from` found nothing, as a sentence.
std::string explain_nothing_reused(const Directory& old, const Download& download,
                                   const Conversion& conversion);

}  // namespace checkpoint
