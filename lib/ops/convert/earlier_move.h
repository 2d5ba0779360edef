// What an earlier --move has left in an output folder. Until it is complete, that folder holds the
// only local copy of the deleted files, so no option discards it.
#pragma once

#include "checkpoint/convert.h"
#include "inputs/hub/metadata.h"
#include "io/file_system.h"

namespace checkpoint {

// In these functions the paths in `options` are resolved.

// Whether the output is the finished result of this very move, of which nothing is left to plan
// from.
bool has_been_moved(ReadOnlyFileSystem& disk, const ConvertOptions& options);

// Whether the output holds an unfinished move. Throws move.unfinished if it does, and this run is
// not a move from the same source.
bool continues_a_move(ReadOnlyFileSystem& disk, const ConvertOptions& options);

// Throws move.unfinished, with the reason why this run cannot resume it.
[[noreturn]] void refuse_changed_move(ReadOnlyFileSystem& disk, const ConvertOptions& options,
                                      const HubMetadata& hub);

}  // namespace checkpoint
