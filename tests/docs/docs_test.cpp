// Checks that the reference pages in docs/ agree with the code.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/codes.h"
#include "base/text.h"
#include "checkpoint/models.h"
#include "support/catch.h"
#include "support/folders.h"
#include "support/tool.h"

namespace checkpoint::test {
namespace {

using Lines = std::set<std::string>;

Lines output_of(const std::string& command) {
  const Outcome outcome =
      run_shell(fmt::format("cd {} && {}", shell_command({project_folder()}), command));
  REQUIRE(outcome.exit_code == 0);
  Lines lines;
  for (const std::string_view line : split(outcome.out, '\n')) lines.emplace(line);
  lines.erase("");
  return lines;
}

// Every finding code in codes.h as "NAME EXIT". For a warning or a note, EXIT is "warning" or
// "note".
Lines declared_codes() {
  return output_of(
      R"sh(sed -nE 's/.* = (\w+)\("(.+)"\);/\2 \1/p' lib/base/codes.h |
           sed -E 's/ damage$/ 1/; s/ usage$/ 2/; s/ (unable|unsupported|environment)$/ 3/; s/ interrupt$/ 130/')sh");
}

}  // namespace

TEST_CASE("each finding code has its row and exit code in findings.md, and no other has") {
  REQUIRE(declared_codes().contains("ple.no_shards 1"));
  CHECK(
      output_of(R"sh(sed -nE 's/^\| `([a-z0-9_.]+)` \| (\w+) \|.*/\1 \2/p' docs/findings.md)sh") ==
      declared_codes());
}

TEST_CASE("each finding code can be looked up by its name") {
  for (const std::string& line : declared_codes()) {
    CAPTURE(line);
    CHECK(std::ranges::count(code::kAll, line.substr(0, line.find(' ')), &Code::name) == 1);
  }
}

TEST_CASE("each finding code is named by a test") {
  const Lines named = output_of(
      R"sh(grep -rhoE --include='*.cpp' --exclude=docs_test.cpp '\b[a-z]+\.\w+' tests)sh");
  for (const std::string& line : declared_codes()) {
    CAPTURE(line);
    CHECK(named.contains(line.substr(0, line.find(' '))));
  }
}

TEST_CASE("models.md lists each family with its architectures, and no other") {
  Lines rows;
  for (const ModelFamily& family : list_models())
    rows.insert(fmt::format("`{}` | `{}`", family.name, joined(family.architectures, "`, `")));
  CHECK(output_of(
            R"sh(sed -nE '/^## Dialects/q; s/^\| (`[^|]+\|[^|]+) \|.*/\1/p' docs/models.md)sh") ==
        rows);
}

TEST_CASE("each flag of each tool is in the docs") {
  const Lines documented = output_of("grep -ohE -e '--[a-z-]+' docs/*.md");
  for (const std::string& flag :
       output_of("for tool in tools/ft-*; do ${tool#*/} --help; done | grep -oE -e '--[a-z-]+'")) {
    CAPTURE(flag);
    CHECK(documented.contains(flag));
  }
}

}  // namespace checkpoint::test
