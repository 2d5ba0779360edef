#include <cmath>

#include "cli/arguments.h"
#include "cli/repair_command.h"
#include "ft-checkpoint/convert_command.h"
#include "ft-checkpoint/models_command.h"
#include "ft-checkpoint/seal_command.h"

namespace checkpoint::cli {
namespace {

Help help() {
  return {.program = "ft-checkpoint",
          .summary = "Convert a safetensors download to an FTW directory that FreeToken serves.",
          .usage =
              "SRC OUT [options]\n"
              "--model SRC --out OUT [options]\n"
              "--repair DIR --model SRC [--dry-run] [--revert FILE]...\n"
              "--undo DIR\n"
              "--seal DIR\n"
              "--list-models",
          .examples =
              "  ft-checkpoint hf://Qwen/Qwen3-8B qwen3-ftw --dry-run\n"
              "  ft-checkpoint hf://Qwen/Qwen3-8B qwen3-ftw --verify\n"
              "  ft-checkpoint /models/flash /models/flash-ftw --move\n"
              "  ft-checkpoint /models/flash /models/flash-ftw --ple link --verify\n"
              "  ft-checkpoint --repair /models/flash-ftw --model /models/flash"};
}

int run(int argc, char** argv) {
  ConvertOptions options;
  std::vector<std::string> paths(2);
  double shard_gib = 8;
  std::string table_mode;
  std::string table_type;
  std::string dense_type;
  std::string ignored;
  RepairOptions repair_options;
  std::string to_undo;
  std::string to_seal;
  bool then_verify = false;
  SmokeOptions smoke;
  bool list = false;

  Arguments arguments(help());
  arguments.text("SRC", "", paths[0], "A folder, hf://org/name, or org/name in the cache");
  arguments.text("OUT", "", paths[1], "A new or empty folder, or an interrupted run");
  arguments.text("--model", "SRC", options.source, "SRC, as `ft checkpoint` spells it");
  arguments.text("--out", "OUT", options.output, "OUT, as `ft checkpoint` spells it");
  arguments.flag("--dry-run", options.dry_run, "Show the plan and the space; write nothing");
  arguments.flag("--verify", then_verify, "Then run ft-verify on OUT");
  arguments.text("--expect", "TEXT", smoke.expect,
                 "With --verify: fail unless the answer begins with this");
  arguments.flag("--check-source", options.check_source,
                 "Check all of SRC against the Hub's hashes first");
  arguments.repeated_text("--include", "GLOB", options.include,
                          "Also copy these files, which serving does not read");
  arguments.repeated_text("--allow", "CODE", options.allow,
                          "Go on despite this finding; also for --verify");
  arguments.flag("--force", options.force, "Start over, replacing what a converter wrote in OUT");
  arguments.flag("--move", options.move, "Delete each weight file of SRC once it is converted");
  arguments.text("--reuse", "DIR", options.reuse, "Take what is unchanged from this FTW directory");
  arguments.flag("--hide-paths", options.hide_paths, "Do not record the path of SRC in OUT");
  arguments.repeated_text("--rename", "OLD=NEW", options.renames,
                          "Replace this prefix of the tensors' names");
  arguments.number("--shard-gib", 0x1p-18, 0x1p20, shard_gib,
                   "The largest FTW shard, in GiB (default 8)");
  arguments.choice("--ple", {"copy", "link"}, table_mode,
                   "Copy the PLE table (default), or hard-link it");
  arguments.choice("--ple-as", {"bf16"}, table_type,
                   "Widen an NVFP4 table, which FreeToken cannot read");
  arguments.choice("--dense", {"fp8"}, dense_type,
                   "Round the large dense weights, to fit a smaller GPU");
  arguments.text("--quant-backend", "SPEC", options.quant_backend,
                 "As in `ft checkpoint`; best left out");
  arguments.text("--repair", "DIR", repair_options.directory,
                 "Repair DIR in place, from a download or another copy");
  arguments.repeated_text("--revert", "FILE", repair_options.revert,
                          "With --repair: bring back this edited file's original");
  arguments.flag("--revert-all", repair_options.revert_all,
                 "With --repair: the same, for every edited file");
  arguments.flag("--needs", repair_options.list_needs,
                 "With --repair: list the needed files that SRC lacks");
  arguments.text("--undo", "DIR", to_undo, "Put back the old bytes that the last repair saved");
  arguments.text("--seal", "DIR", to_seal, "Verify DIR, then give it checksums as it is");
  arguments.flag("--list-models", list, "Show the families and their dialects");
  arguments.choice("--dtype", {"bfloat16", "float16", "float32"}, ignored,
                   "Accepted for `ft checkpoint`; has no effect");
  arguments.text("--moe-backend", "NAME", ignored, "Accepted for `ft checkpoint`; has no effect");
  arguments.text("--gpu", "ID", ignored, "Accepted for `ft checkpoint`; no GPU is used");
  arguments.exclude("--verify", {"--dry-run"});
  arguments.exclude("--repair", {"--out", "--force", "--verify", "--check-source", "--shard-gib",
                                 "--quant-backend", "--ple-as", "--list-models", "--allow",
                                 "--rename", "--move", "--reuse", "--dense", "--include"});
  arguments.exclude("--move", {"--reuse"});
  arguments.exclude("--hide-paths", {"--repair", "--seal", "--undo", "--list-models"});
  arguments.exclude("--list-models", {"SRC", "--model", "--out"});
  const std::vector<std::string> other_work = {
      "SRC",           "--model",        "--out",       "--repair", "--dry-run", "--force",
      "--verify",      "--check-source", "--shard-gib", "--ple",    "--ple-as",  "--quant-backend",
      "--list-models", "--move",         "--reuse",     "--rename", "--dense",   "--include"};
  arguments.exclude("--seal", other_work);
  arguments.exclude("--undo", other_work);
  arguments.exclude("--undo", {"--seal", "--allow"});
  if (const std::optional<int> done = arguments.parse(argc, argv)) return *done;
  if (arguments.has("--expect") && !then_verify)
    return arguments.usage_error("--expect needs --verify");
  Console console(arguments.output_options(), stderr);
  const bool repairing = arguments.has("--repair");
  if (!repairing &&
      (!repair_options.revert.empty() || repair_options.revert_all || repair_options.list_needs))
    return arguments.usage_error("--revert, --revert-all and --needs go with --repair");
  if (list) return run_list_models(console);
  if (!to_undo.empty()) return run_undo(console, to_undo);
  if (!to_seal.empty()) return run_seal(console, {to_seal, options.allow});
  if (repairing) options.output = repair_options.directory;

  // Positional arguments fill in the source and the output, in that order, skipping whichever was
  // given with a flag.
  std::erase(paths, "");
  for (std::string* named : {&options.source, &options.output}) {
    if (!named->empty()) continue;
    if (paths.empty())
      return arguments.usage_error(repairing
                                       ? "give the download or another copy too, as --model SRC"
                                       : "give a source and an output folder");
    *named = paths.front();
    paths.erase(paths.begin());
  }
  if (!paths.empty()) return arguments.usage_error("one path too many: " + paths.front());
  options.shard_bytes = static_cast<std::uint64_t>(std::ldexp(shard_gib, 30));
  options.table_mode = table_mode == "link" ? TableMode::kLink : TableMode::kCopy;

  options.widen_table = !table_type.empty();
  options.dense_fp8 = !dense_type.empty();

  if (!repairing)
    return run_convert(console, options, then_verify ? std::optional(smoke) : std::nullopt);
  repair_options.source = options.source;
  repair_options.table_mode = options.table_mode;
  repair_options.dry_run = options.dry_run;
  return run_repair(console, repair_options);
}

}  // namespace
}  // namespace checkpoint::cli

int main(int argc, char** argv) { return checkpoint::cli::run(argc, argv); }
