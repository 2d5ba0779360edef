// What is in the output folder already, and whether a conversion may go there.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "checkpoint/convert.h"
#include "commands/commands.h"
#include "formats/ftw/journal.h"
#include "ops/convert/conversion.h"
#include "pipeline/block_loop.h"

namespace checkpoint {

struct OutputState {
  ConvertAction action = ConvertAction::kConvert;
  // Existing files that a converter wrote, which may be replaced.
  std::set<std::string> converter_files;
  Journal earlier;      // of a run that can be resumed
  Provenance finished;  // of a directory that needs no work
};

// What an earlier run has recorded in the output, finished or not.
struct EarlierRun {
  std::string identity;  // that of its conversion, or the fingerprint; empty if there is no record
  std::set<std::string> files;
  bool has_includes = false;

  [[nodiscard]] bool is_of(const Conversion& conversion) const {
    return identity == conversion.identity || identity == conversion.index.provenance.fingerprint;
  }
};

EarlierRun read_earlier_run(FileSystem& fs, const Path& output);

// Throws output.foreign, or output.exists unless `options.force` is set. The paths in `options` are
// resolved. It may compare the output with the source.
OutputState examine_output(FileSystem& fs, const Conversion& conversion,
                           const ConvertOptions& options, const Context& context);

// Removes these files, and the folders that they leave empty.
void remove_files(FileSystem& fs, const Path& folder, const std::set<std::string>& names);

// A sentence about a directory whose conversion differs from this one in `flag`.
std::string explain_other_flag(std::string_view flag, bool was_given);

}  // namespace checkpoint
