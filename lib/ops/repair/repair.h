// Repair mends an FTW directory in place from its download. It runs in five stages. Each makes a
// value that the later ones only read, and only the last changes any of the directory's data.
//
// 1. Target (ops/target): from headers, the files that the directory should hold.
// 2. Examination: the state of each block. A block with stored checksums is hashed where it lies.
//    A block that they cannot decide is compared with the download, as are a small sample and
//    each file's first wrong block.
// 3. Identity: whether the download is the one that the directory came from, judged by the
//    configs, a small sample of the weights, and whatever stage 2 compared.
// 4. Steps: what happens to each file, and the new index. A dry run ends here.
// 5. Mender: reads the wrong blocks from the download and writes them. Then the new files get their
//    names, the index and the checksums are published, and unused files are removed.
//
// These invariants hold at every moment, and so also after a crash:
// - No block is written that contradicts a stored checksum of a tensor.
// - A file is patched in place only if it has at least its full size and no other hard link. Any
//   other file is written or completed as NAME.part, which the engine does not load, and renamed
//   once it is durable.
// - The old index stays in place until every file of the new one is durable under its final name.
// - The repair log lists only blocks that are correct and durable. Deleting it costs only time.
#pragma once

#include "checkpoint/repair.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

// The public `repair`, with the file system and the tuning as parameters for tests.
RepairResult repair(FileSystem& fs, const RepairOptions& options, const Controls& controls = {},
                    const Tuning& tuning = {});

}  // namespace checkpoint
