#include "ft-checkpoint/seal_command.h"

#include <fmt/core.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "cli/verification_view.h"

namespace checkpoint::cli {

int run_seal(Console& console, const SealOptions& options) {
  const SealResult result = seal(options, console.controls());
  const VerifyResult& verified = result.verification;
  print_verification(console, verified);
  if (!verified.report.ok()) {
    console.print_info("nothing was sealed");
  } else if (result.files.empty()) {
    console.print_info(fmt::format("{} already has checksums; nothing to do", verified.path));
  } else {
    console.print_info(fmt::format(
        "sealed {} as found: ft-verify will show any later change, but not damage from before",
        counted(result.files.size(), "file")));
  }
  JsonOut fields = verification_fields(verified);
  fields["sealed_files"] = result.files;
  return console.finish(verified.report, fields);
}

}  // namespace checkpoint::cli
