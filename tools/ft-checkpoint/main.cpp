#include <cmath>

#include "cli/arguments.h"
#include "cli/repair_command.h"
#include "ft-checkpoint/convert_command.h"
#include "ft-checkpoint/models_command.h"

namespace checkpoint::cli {
namespace {

Help help() {
  return {.program = "ft-checkpoint",
          .summary = "Convert a safetensors download to an FTW directory that FreeToken serves.",
          .usage =
              "SRC OUT [options]\n"
              "--model SRC --out OUT [options]\n"
              "--repair DIR --model SRC [--dry-run]\n"
              "--list-models",
          .examples =
              "  ft-checkpoint /models/flash /models/flash-ftw\n"
              "  ft-checkpoint Qwen/Qwen3-8B qwen3-ftw --dry-run\n"
              "  ft-checkpoint /models/flash /models/flash-ftw --ple link --verify\n"
              "  ft-checkpoint --repair /models/flash-ftw --model /models/flash"};
}

int run(int argc, char** argv) {
  ConvertOptions options;
  std::vector<std::string> paths(2);
  double shard_gib = 8;
  std::string table_mode;
  std::string table_type;
  std::string ignored;
  std::string to_repair;
  bool then_verify = false;
  bool list = false;

  Arguments arguments(help());
  arguments.text("SRC", "", paths[0], "A folder, or org/name in the Hugging Face cache");
  arguments.text("OUT", "", paths[1], "A new or empty folder, or an interrupted run");
  arguments.text("--model", "SRC", options.source, "The engine's spelling of SRC");
  arguments.text("--out", "OUT", options.output, "The engine's spelling of OUT");
  arguments.flag("--dry-run", options.dry_run, "Show the plan and the space; write nothing");
  arguments.flag("--verify", then_verify, "Then run ft-verify on OUT");
  arguments.flag("--check-source", options.check_source,
                 "First check SRC against the Hub's stored hashes");
  arguments.repeated_text("--allow", "CODE", options.allow,
                          "Go on despite this values.* finding; also for --verify");
  arguments.flag("--force", options.force, "Start over, replacing what a converter wrote in OUT");
  arguments.number("--shard-gib", 0x1p-18, 0x1p20, shard_gib,
                   "The largest shard, in GiB (default 8)");
  arguments.choice("--ple", {"copy", "link"}, table_mode,
                   "Copy the PLE table (default), or hard-link it");
  arguments.choice("--ple-as", {"bf16"}, table_type,
                   "Widen an NVFP4 table, which FreeToken cannot read");
  arguments.text("--quant-backend", "SPEC", options.quant_backend,
                 "moe.nvfp4=w4a4 adds the experts' activation scales");
  arguments.text("--repair", "DIR", to_repair, "Mend this FTW directory in place, from SRC");
  arguments.flag("--list-models", list, "Show the families and their dialects");
  arguments.choice("--dtype", {"bfloat16", "float16", "float32"}, ignored,
                   "Accepted for `ft checkpoint`; has no effect");
  arguments.text("--moe-backend", "NAME", ignored, "Accepted for `ft checkpoint`; has no effect");
  arguments.text("--gpu", "ID", ignored, "Accepted for `ft checkpoint`; no GPU is used");
  arguments.exclude("--verify", {"--dry-run"});
  arguments.exclude("--repair", {"--out", "--force", "--verify", "--check-source", "--shard-gib",
                                 "--quant-backend", "--ple-as", "--list-models", "--allow"});
  arguments.exclude("--list-models", {"SRC", "--model", "--out"});
  if (const std::optional<int> done = arguments.parse(argc, argv)) return *done;
  Console console(arguments.output_options(), stderr);
  if (list) return run_list_models(console);
  const bool repairing = arguments.has("--repair");
  if (repairing) options.output = to_repair;

  // Positional arguments fill in the source and the output, in that order, skipping whichever was
  // given with a flag.
  std::erase(paths, "");
  for (std::string* named : {&options.source, &options.output}) {
    if (!named->empty()) continue;
    if (paths.empty())
      return arguments.usage_error(repairing ? "give the download too, as --model SRC"
                                             : "give a source and an output folder");
    *named = paths.front();
    paths.erase(paths.begin());
  }
  if (!paths.empty()) return arguments.usage_error("one path too many: " + paths.front());
  options.shard_bytes = static_cast<std::uint64_t>(std::ldexp(shard_gib, 30));
  options.table_mode = table_mode == "link" ? TableMode::kLink : TableMode::kCopy;

  options.widen_table = !table_type.empty();

  if (!repairing) return run_convert(console, options, then_verify);
  return run_repair(console, {.directory = options.output,
                              .source = options.source,
                              .table_mode = options.table_mode,
                              .dry_run = options.dry_run});
}

}  // namespace
}  // namespace checkpoint::cli

int main(int argc, char** argv) { return checkpoint::cli::run(argc, argv); }
