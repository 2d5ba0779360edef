#include "base/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/convert_flags.h"
#include "base/text.h"

namespace checkpoint::command {
namespace {

// If more files than this are needed, the command fetches the whole repository, because a line that
// named them all would be too long to paste.
constexpr std::size_t kMostNamedFiles = 500;
constexpr const char* kAskForSource = R"("${SRC:?set it to the download}")";
constexpr const char* kAskForRepository = R"("${REPO:?set it to org/name}")";
constexpr std::size_t kMostRevertedFiles = 20;

// The pattern of Python's fnmatch that matches only this name.
std::string literal_pattern(const std::string& name) {
  std::string pattern;
  for (const char c : name)
    pattern += c == '[' || c == '*' || c == '?' ? std::string{'[', c, ']'} : std::string{c};
  return pattern;
}

std::string move_without_loss(const std::string& from, const std::string& to) {
  return line({"mv", "--backup=numbered", from, to});
}

// Returns "`before` SOURCE `after`", preceded by the commands that fetch the source, if there are
// any, and by `steps`.
std::string command_with_source(const Words& before, const Source& source, const Words& after,
                                std::vector<std::string> steps = {}) {
  std::string operand = shell_word(source.path);
  if (source.fetch) steps.insert(steps.begin(), download(*source.fetch));
  if (source.path.empty() && steps.empty()) {
    operand = kAskForSource;
  } else if (source.path.empty()) {
    // Test $SRC first, so that if it is unset the line stops before any step has changed a file.
    steps.insert(steps.begin(), fmt::format("ls -d {}", kAskForSource));
    operand = R"("$SRC")";
  }
  steps.push_back(line(before) + " " + operand + (after.empty() ? "" : " " + line(after)));
  return joined(steps, " && ");
}

}  // namespace

Words convert(const ConvertOptions& options) {
  Words words = flag_words(options, Kept::kInResumeLog);
  words.insert(words.begin(), {"ft-checkpoint", options.source, options.output});
  return words;
}

std::optional<ConvertOptions> parse_convert(const Words& words) {
  if (words.size() < 3 || words[0] != "ft-checkpoint" || words[1].empty()) return std::nullopt;
  ConvertOptions options = parse_flag_words(std::span(words).subspan(3));
  options.source = words[1];
  options.output = words[2];
  return options;
}

Words pack(const PackOptions& options) {
  Words words = {"ft-pack-ple", options.source, "--out", options.output};
  for (const std::string& code : options.allow) words.insert(words.end(), {"--allow", code});
  return words;
}

std::string resume(const ConvertOptions& begun, const Source& source, const std::string& output) {
  Words rest = flag_words(begun, Kept::kInResumeLog);
  rest.insert(rest.begin(), output);
  return command_with_source({"ft-checkpoint"}, source, rest);
}

std::string line(const Words& words) { return shell_command(words); }

std::string forced(Words words) {
  words.emplace_back("--force");
  return line(words);
}

std::string repair(const std::string& directory, const Source& source,
                   const std::vector<std::string>& first) {
  return command_with_source({"ft-checkpoint", "--repair", directory, "--model"}, source, {},
                             first);
}

std::string revert(const std::string& directory, const Source& source,
                   const std::vector<std::string>& files) {
  Words flags;
  for (const std::string& file : files) flags.push_back("--revert=" + file);
  if (files.size() > kMostRevertedFiles) flags = {"--revert-all"};
  return command_with_source({"ft-checkpoint", "--repair", directory, "--model"}, source, flags);
}

std::string repair(const RepairOptions& options, const Source& source) {
  if (options.table_only) return restore_table(options.directory, source);
  if (!options.revert_all) return revert(options.directory, source, options.revert);
  return repair(options.directory, source) + " --revert-all";
}

std::string undo(const std::string& directory) {
  return line({"ft-checkpoint", "--undo", directory});
}

std::string seal(const std::string& directory) {
  return line({"ft-checkpoint", "--seal", directory});
}

std::string restore_table(const std::string& directory, const Source& source) {
  return command_with_source({"ft-pack-ple"}, source, {"--into", directory});
}

std::string compare_with_source(const std::string& directory, const Source& source) {
  return command_with_source({"ft-verify", directory, "--no-smoke", "--source"}, source, {});
}

std::string convert_to_new_folder(const std::string& source) {
  return line({"ft-checkpoint", source, "OUT"});
}

std::string pack_again(const std::string& output) {
  return command_with_source({"ft-pack-ple"}, {}, {"--out", output},
                             {set_aside(output, kSavedSuffix)});
}

std::string verify_quickly(const std::string& path) { return line({"ft-verify", path, "--quick"}); }

std::string verify_bytes(const std::string& path) {
  return line({"ft-verify", path, "--no-smoke"});
}

std::string verify_each(const std::string& folder) { return line({"ft-verify", folder}) + "/*/"; }

std::string serve(const std::string& directory, const std::vector<std::string>& flags) {
  Words words = {"ft", "serve", "--model", directory};
  words.insert(words.end(), flags.begin(), flags.end());
  return line(words);
}

std::string download_word(const std::string& name) {
  return name.starts_with('-') ? "--include=" + name : name;
}

std::string download(const Download& download) {
  const auto& [repository, revision] = download.origin;
  const bool is_whole = download.files.empty() || download.files.size() > kMostNamedFiles;
  Words words;
  for (const std::string& name : is_whole ? download.excluded : download.files)
    words.push_back(is_whole ? "--exclude=" + literal_pattern(name) : download_word(name));
  if (!revision.empty()) words.insert(words.end(), {"--revision", revision});
  if (!download.folder.empty()) words.insert(words.end(), {"--local-dir", download.folder});
  if (!download.cache.empty()) words.insert(words.end(), {"--cache-dir", download.cache});
  if (download.overwrite && !is_whole) words.emplace_back("--force-download");

  const bool is_known = !repository.empty() && !repository.starts_with('-');
  std::vector<std::string> steps;
  // If $REPO is unset, the line stops before a file has been moved.
  if (!is_known && !download.set_aside.empty())
    steps.push_back(fmt::format("test -n {}", kAskForRepository));
  for (const auto& [from, to] : download.set_aside) steps.push_back(move_without_loss(from, to));
  steps.push_back("hf download " + (is_known ? shell_word(repository) : kAskForRepository) +
                  (words.empty() ? "" : " " + line(words)));
  return joined(steps, " && ");
}

std::string merge_adapter(const std::string& folder) {
  if (is_hub_address(folder))
    return "download it, merge it with PEFT's merge_and_unload(), and convert the result";
  constexpr const char* kScript =
      "import os, sys, peft, transformers; _, adapter, out = sys.argv; os.mkdir(out); "
      "model = peft.AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=\"auto\"); "
      "model.merge_and_unload().save_pretrained(out); "
      "own = os.path.exists(adapter + \"/tokenizer_config.json\"); "
      "transformers.AutoTokenizer.from_pretrained(adapter if own else "
      "model.active_peft_config.base_model_name_or_path).save_pretrained(out)";
  return line({"python", "-c", kScript, folder, folder + "-merged"});
}

std::string rename(const std::string& from, const std::string& to) {
  return line({"mv", "-T", from, to});
}

std::string set_aside(const std::string& path, std::string_view suffix) {
  return move_without_loss(path, path + std::string(suffix));
}

std::string remove(const std::string& path) { return line({"rm", "-f", path}); }

std::string set_time(const std::string& path, std::int64_t modified_ns) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  return line({"touch", "-c", "-d",
               fmt::format("@{}.{:09}", modified_ns / kSecond, modified_ns % kSecond), path});
}

std::string strip_byte_order_mark(const std::string& path) {
  return line({"sed", "-i", R"(1s/^\xEF\xBB\xBF//)", path});
}

std::size_t start_in(std::string_view text) {
  // A function above that runs another program must add it here, or its line would be wrapped.
  constexpr auto kOpenings = std::to_array<std::string_view>(
      {"ft-checkpoint ", "ft-verify ", "ft-pack-ple ", "ft serve ", "hf download ", "ls -d ",
       "test -n ", "mv -", "rm -f ", "touch -c ", "sed -i ", "python -c "});
  constexpr std::string_view kLeadIn = ": ";
  for (std::size_t start = 0;; start += kLeadIn.size()) {
    const auto opens = [&](std::string_view words) {
      return text.substr(start).starts_with(words);
    };
    if (std::ranges::any_of(kOpenings, opens)) return start;
    start = text.find(kLeadIn, start);
    if (start == std::string_view::npos) return start;
  }
}

}  // namespace checkpoint::command
