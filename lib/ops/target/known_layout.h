// Where a directory's tensors lie, according to the best record that survives.
#pragma once

#include "ops/target/donor.h"

namespace checkpoint {

// Sets the shards and the entries of `index`, which starts as a copy of the directory's, if any.
//
// The checksums hold the whole layout and are sealed, so they overrule the index. The exception is
// an index that names a shard which exists and which they lack: that index is the newer of the two.
// If neither record is usable, there are no shards and no entries.
void recover_layout(const Directory& directory, const Donor& donor, const Checksums* stored,
                    FtwIndex& index);

}  // namespace checkpoint
