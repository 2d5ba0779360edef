// Text on a terminal of 80 columns: prose is wrapped, and commands stay fit to paste.
#include <algorithm>

#include "base/text.h"
#include "cli/render.h"
#include "commands/commands.h"
#include "commands/hub_address.h"
#include "support/catch.h"
#include "support/reports.h"
#include "support/tool.h"

namespace checkpoint::test {
namespace {

constexpr cli::Style kNarrow{.columns = 80};
constexpr const char* kLongProse =
    "give the download that the directory was converted from, or else another copy of it, and then";

// The lines that do not fit, without their indent.
std::vector<std::string> overlong_lines(const std::string& text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    if (line.size() > kNarrow.columns) lines.emplace_back(trimmed(line));
  }
  return lines;
}

}  // namespace

TEST_CASE("each tool's help fits the terminal") {
  const std::string tool = GENERATE("ft-checkpoint", "ft-verify", "ft-inspect", "ft-pack-ple");
  CHECK(joined(overlong_lines(run_tool({tool, "--help"}).out)).empty());
}

TEST_CASE("prose is wrapped in a fix and in a verdict, but not in a pipe") {
  const Finding finding{.code = "a.b", .message = "m", .fix = kLongProse};
  CHECK(overlong_lines(cli::render(finding, kNarrow)).empty());
  CHECK(overlong_lines(cli::render_sentence(kLongProse, kNarrow)).empty());
  CHECK(contains(cli::render(finding, {}), kLongProse));
}

TEST_CASE("no command is broken, whether it stands alone or follows prose") {
  const std::string path = "/models/a: b/" + std::string(80, 'x');
  const std::string line =
      GENERATE_COPY(command::repair(path, {}),
                    command::set_aside({path}).then(command::repair(path, {})),
                    command::restore_table(path, {}), command::verify_bytes(path),
                    command::serve(path, {}), command::download({.folder = path}))
          .text();
  const std::string sentence = std::string(kLongProse) + ": " + line;
  CHECK(overlong_lines(cli::render({.details = {sentence}, .fix = sentence}, kNarrow)) ==
        std::vector{line, line});
  CHECK(overlong_lines(cli::render_sentence(sentence, kNarrow)) == std::vector{line});
  CHECK(cli::render({.fix = line}, kNarrow).ends_with("  fix: " + line + "\n"));
}

TEST_CASE("a content id fits the terminal") {
  const std::string id = "ftw1-" + std::string(64, '0');
  CHECK(cli::render_field("content id", id, kNarrow) == "  content id\n    " + id + "\n");
  CHECK(cli::render_field("content id", id, {}) == "  content id " + id + "\n");
}

TEST_CASE("a heading shortens a commit, and nothing else") {
  const std::string commit = "0123456789012345678901234567890123456789";
  CHECK(short_address("hf://a/b@" + commit + "/c") == "hf://a/b@01234567/c");
  CHECK(short_address("hf://a/b@a-long-branch") == "hf://a/b@a-long-branch");
  CHECK(short_address("/a/b@" + commit) == "/a/b@" + commit);
}

TEST_CASE("a newline is shown as people write it, and as a shell reads it") {
  CHECK(printable("a\n\tb\x1b") == R"(a\n\tb\x1b)");
  CHECK(run_tool({"printf", "%s", "a\n\\n\tb"}).out == "a\n\\n\tb");
}

}  // namespace checkpoint::test
