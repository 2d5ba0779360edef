#include "durability/commands.h"

#include <algorithm>

#include "base/text.h"
#include "commands/commands.h"
#include "ops/convert/convert.h"
#include "ops/pack/pack.h"
#include "ops/repair/repair.h"
#include "ops/repair/undo.h"
#include "ops/seal/seal.h"

namespace checkpoint::test {

Report run_command(FileSystem& fs, const std::string& command, const Controls& controls,
                   Commits commits) {
  const Tuning tuning{.block_bytes = kTinyBlockBytes,
                      .threads = 1,
                      .commit_interval = std::chrono::hours(commits == Commits::kNever ? 24 : 0),
                      .spool_memory_bytes = 4 * kTinyBlockBytes};
  const std::vector<std::string_view> words = split(command, ' ');
  const auto has = [&](std::string_view flag) { return std::ranges::count(words, flag) > 0; };
  const auto after = [&](std::string_view word) {
    return std::string(*std::next(std::ranges::find(words, word)));
  };
  if (has("--undo")) return undo_repair(fs, after("--undo"), controls).report;
  if (has("--seal")) {
    SealOptions options{after("--seal")};
    if (has("--accept")) options.accept = {after("--accept")};
    return seal(fs, options, controls).verification.report;
  }
  const TableMode mode = has("link") ? TableMode::kLink : TableMode::kCopy;
  const std::string source = after(has("--model") ? "--model" : words.front());
  if (has("--repair") || has("--into")) {
    const RepairOptions options{.directory = after(has("--into") ? "--into" : "--repair"),
                                .source = source,
                                .table_only = has("--into"),
                                .table_mode = mode};
    return repair(fs, options, {controls, tuning}).report;
  }
  if (has("ft-pack-ple")) {
    PackOptions options{.source = source, .output = after("--out"), .force = has("--force")};
    for (std::size_t i = 1; i < words.size(); ++i) {
      if (words[i - 1] == "--allow") options.allow.emplace_back(words[i]);
    }
    return pack_table(fs, options, {controls, tuning}).report;
  }
  return convert(fs, command::parse_convert({words.begin(), words.end()}).value(),
                 {controls, tuning})
      .report;
}

bool is_command(const std::string& fix) { return fix.starts_with("ft-"); }

}  // namespace checkpoint::test
