// What is at a packed table's path already, and whether a run may go there.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/commands.h"
#include "checkpoint/pack.h"
#include "pipeline/block_loop.h"
#include "pipeline/writer.h"

namespace checkpoint {

// The output, and the files that lie beside it while it is being written.
struct PackPaths {
  explicit PackPaths(const Path& resolved_output);

  Path output;
  Path partial;
  Path journal;
  Path lock;  // a file of its own, since the other three are all replaced during a run
};

struct PackState {
  PackAction action = PackAction::kPack;
  Journal earlier;  // of a run that can be resumed
};

// Throws output.foreign, or output.exists unless `options.force` is set. The paths in `options` are
// resolved.
PackState examine_pack_output(FileSystem& fs, const PackPaths& paths, const Plan& plan,
                              const PackOptions& options, const Context& context);

}  // namespace checkpoint
