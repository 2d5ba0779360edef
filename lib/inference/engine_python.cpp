#include "inference/engine_python.h"

#include <chrono>
#include <filesystem>

#include "base/findings.h"
#include "io/file_system.h"
#include "io/platform.h"

namespace checkpoint::inference {
namespace {

// Importing transformers from a cold network drive can take a minute.
constexpr std::chrono::seconds kScriptTimeout{300};

}  // namespace

// A virtual or conda environment keeps `ft` and its Python in one folder. pipx and uv put a link to
// that `ft` on the PATH, and `pip install --user` has no Python of its own.
std::optional<std::string> find_engine_python() {
  std::optional<std::string> fallback;
  for (const Path& folder : platform::program_folders()) {
    if (!is_absolute(folder)) continue;
    std::error_code error;
    const std::filesystem::path program = std::filesystem::canonical(folder / "ft", error);
    if (error) continue;
    const std::filesystem::path python = program.parent_path() / "python3";
    if (std::filesystem::exists(python, error)) return python.generic_string();
    fallback = "python3";
  }
  return fallback;
}

ScriptReply run_script(const std::string& python, const char* script,
                       const std::vector<std::string>& arguments,
                       const std::function<void()>& poll) {
  std::vector<std::string> words = {python, "-c", script};
  words.insert(words.end(), arguments.begin(), arguments.end());
  platform::ProcessOutput output;
  try {
    output = platform::run_process(std::move(words), kScriptTimeout, poll);
  } catch (const IoError& error) {
    return {.fault = error.what()};
  }
  if (output.exceeded_limits) return {.fault = "it took too long, or printed too much"};
  if (output.text.ends_with('\n')) output.text.pop_back();
  const std::string last_line = output.text.substr(output.text.rfind('\n') + 1);
  ScriptReply reply;
  if (!output.succeeded || input_fault([&] { reply.json = Json::parse(last_line, python); }))
    reply.fault = last_line.empty() ? "it gave no result" : last_line.substr(0, 300);
  return reply;
}

std::vector<std::uint32_t> token_list(const Json& list) {
  std::vector<std::uint32_t> tokens;
  for (const Json& token : list.elements())
    tokens.push_back(static_cast<std::uint32_t>(token.integer()));
  return tokens;
}

}  // namespace checkpoint::inference
