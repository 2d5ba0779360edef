// Repair mends an FTW directory in place from a donor: its download, a part of that, or another FTW
// directory. Only the last stage changes any of the directory's data.
//
// 1. Target (ops/target): from headers and checksums, the files that the directory should hold. A
//    donor whose config calls for other tensors is refused.
// 2. Examination: the state of each block. A block is hashed where it lies if a conversion recorded
//    its checksums. Any other is compared with the donor, as is a small sample.
// 3. Ledger: the facts about each tensor and small file. A donor is refused if most of the tensors
//    that could be compared are unrelated to its own, or fail the checksums in its copy.
// 4. Decision: `decide` (decision.h) says what becomes of each item, and on what grounds it will
//    stand. One kNoGoodCopy or kRefuse ends the run, and so does a donor that fails its own records
//    where no checksum confirms it.
// 5. Steps and backup: what that means for each file, and what is saved for an undo. A dry run ends
//    here.
// 6. Mender: once the undo file is durable, writes the wrong blocks. Then the new files get their
//    names, and the index and the checksums are published.
//
// These invariants hold at every moment, and so also after a crash:
// - No block is written that contradicts a binding checksum of a tensor.
// - Bytes are replaced only by bytes that match a checksum, or once an undo file holds them.
// - A checksum gets better grounds only once all its bytes were compared with a better source.
// - A file is patched in place only if it has at least its full size and no other hard link. Any
//   other file is written or completed as NAME.part, which the engine does not load, and renamed
//   once it is durable.
// - The old index stays in place until every file of the new one is durable under its final name.
// - The repair log lists only blocks that are correct and durable. Deleting it costs only time.
#pragma once

#include "checkpoint/repair.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

// The public `repair`, with the file system and a Context as parameters for tests.
RepairResult repair(FileSystem& fs, const RepairOptions& options, const Context& context = {});

}  // namespace checkpoint
