#include "cli/arguments.h"
#include "ft-pack-ple/commands.h"

namespace checkpoint::cli {
namespace {

Help help() {
  return {.program = "ft-pack-ple",
          .summary = "Pack a model's PLE n-gram table, or compare two forms of it.",
          .usage =
              "SRC --out TABLE.gguf [--dry-run] [--force]\n"
              "--compare REFERENCE OTHER [--rows N]",
          .examples =
              "  ft-pack-ple /models/flash --out /models/flash-ple.gguf\n"
              "  ft-pack-ple --compare /models/flash /models/flash-iq4-nl.gguf"};
}

int run(int argc, char** argv) {
  PackOptions pack;
  CompareTablesOptions compare;
  std::vector<std::string> tables;

  Arguments arguments(help());
  arguments.text("SRC", "", pack.source, "A download, an FTW directory, or a cached org/name");
  arguments.text("--out", "TABLE.gguf", pack.output, "Write the table as Strata reads it");
  arguments.flag("--dry-run", pack.dry_run, "Show the plan and the space; write nothing");
  arguments.flag("--force", pack.force, "Replace another file at TABLE.gguf");
  arguments.texts("--compare", "REFERENCE OTHER", 2, tables,
                  "Measure OTHER's error; each is a folder or a GGUF");
  arguments.whole("--rows", 1, kMostComparedRows, compare.rows, "Rows to sample (default 20000)");
  arguments.exclude("--compare", {"SRC", "--out", "--dry-run", "--force"});
  arguments.exclude("--rows", {"--out"});
  if (const std::optional<int> done = arguments.parse(argc, argv)) return *done;

  if (!tables.empty()) {
    if (tables.size() != 2) return arguments.misuse("--compare takes two tables");
    compare.reference = tables.front();
    compare.other = tables.back();
    Console console(arguments.manners(), stdout);
    return run_compare(console, compare);
  }
  if (pack.source.empty() || pack.output.empty()) {
    return arguments.misuse("give a source and --out, or --compare and two tables");
  }
  Console console(arguments.manners(), stderr);
  return run_pack(console, pack);
}

}  // namespace
}  // namespace checkpoint::cli

int main(int argc, char** argv) { return checkpoint::cli::run(argc, argv); }
