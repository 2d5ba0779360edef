// Compares our output with what the engine's own converter made of the same fixtures.
#include "base/json_writer.h"
#include "fixtures/description.h"
#include "ops/convert/convert.h"
#include "support/catch.h"
#include "support/manifest.h"
#include "support/reports.h"

namespace checkpoint::test {

TEST_CASE("every fixture converts to the tensors that the engine's converter writes") {
  const std::string name = GENERATE(from_range(fixtures_with_manifest()));
  CAPTURE(name);
  CHECK(differences_from_engine(name, fixture_ftw(name)).empty());
}

TEST_CASE("shards and blocks smaller than a tensor change no tensor") {
  const std::string name = GENERATE(from_range(fixtures_with_manifest()));
  const TempDir work;
  const ConvertOptions options{
      .source = fixture_source(name),
      .output = work / "out",
      .shard_bytes = 23 * kPageBytes,
      .quant_backend = fixtures::describe_fixture(name).value("quant_backend", "")};
  const Report report =
      convert(real_file_system(), options, {{}, {.block_bytes = 3 * kPageBytes}}).report;
  CAPTURE(name, text_of(report));
  REQUIRE(report.ok());
  const std::string found = differences_from_engine(name, work / "out");
  CAPTURE(found);
  CHECK(found.empty());
}

}  // namespace checkpoint::test
