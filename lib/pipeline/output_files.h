// Creating a planned file and writing blocks into it, the same way for every writer.
#pragma once

#include "checkpoint/convert.h"
#include "plan/plan.h"

namespace checkpoint {

enum class Creation {
  kAllocated,  // of its full size, with every block still to be written
  kCloned,     // sharing the blocks of an identical source file
  kLinked,     // another name of that source file, so it must never be written to
};

// Creates the plan's file at `path`, which must be free. TableMode::kLink makes a hard link where
// the file has an identical source on the same volume. Neither the file nor its folder is synced.
Creation create_file(FileSystem& fs, const Path& path, const Plan& plan, std::size_t file,
                     TableMode mode);

// Whether `create_file` should manage a link, and so take no space, in a folder on this device.
bool can_link(const Plan& plan, std::size_t file, TableMode mode, std::uint64_t device);
// Whether the existing file is a hard link to the planned file's identical source.
bool is_linked_to_source(const Plan& plan, std::size_t file, const FileInfo& existing);

// Up front, so that a full disk shows at once and writes need not extend the file one at a time.
void allocate(const OpenFile& file, std::uint64_t size);

// Bypasses the page cache where the block's length allows.
void write_block(FileSystem& fs, const Path& path, std::uint64_t offset, Bytes block);

}  // namespace checkpoint
