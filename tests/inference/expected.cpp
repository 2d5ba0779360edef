#include "inference/expected.h"

#include "checkpoint/convert.h"
#include "fixtures/description.h"
#include "fixtures/generator.h"
#include "inputs/table/find_table.h"
#include "kernels/backends.h"
#include "kernels/cpu/cpu_backend.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

Json expected_file() {
  const Path path = fixtures::fixtures_folder() / "expected" / "inference.logits";
  return Json::parse(read_bytes(path), path);
}

}  // namespace

const Json& expected_cases() {
  static const Json kCases = expected_file()["cases"];
  return kCases;
}

std::vector<std::uint32_t> expected_tokens() {
  std::vector<std::uint32_t> tokens;
  for (const Json& token : expected_file()["tokens"].elements()) {
    tokens.push_back(static_cast<std::uint32_t>(token.integer()));
  }
  return tokens;
}

double distance_from(const Json& expected, std::span<const float> logits, std::size_t vocabulary) {
  if (logits.empty()) return INFINITY;
  const std::vector<std::uint32_t> tokens = expected_tokens();
  const std::vector<Json> values = expected["logits"].elements();
  Gap gap;
  for (std::size_t i = 0; i < std::min(values.size(), logits.size() / vocabulary); ++i) {
    gap.note(logits[i * vocabulary + tokens[tokens.size() - 1 - i]], values[i].number());
  }
  return gap.largest / expected["deviation"].number();
}

Path convert_fixture(const std::string& name, const std::string& patch, const TempDir& work,
                     std::uint64_t shard_bytes) {
  fixtures::generate(name, work / "source", {.patch = patch});
  const Report report =
      convert({.source = work / "source", .output = work / "ftw", .shard_bytes = shard_bytes})
          .report;
  if (!report.ok()) throw std::runtime_error(text_of(report));
  return work / "ftw";
}

OpenedModel::OpenedModel(const Path& folder)
    : OpenedModel(open_directory(classify(real_file_system(), folder))) {}

OpenedModel::OpenedModel(std::unique_ptr<Directory> opened)
    : directory(std::move(opened)),
      store(real_file_system(), directory->folder(), directory->index.value(),
            directory->schema.value()),
      request{.architecture = *directory->schema->architecture,
              .store = store,
              .prompt = expected_tokens(),
              .keep_logits = true} {
  if (const Census* ple = directory->ple())
    request.table = &table.emplace(map_rows(directory->catalog, *ple, TableHome::kFtw));
}

inference::RunResult OpenedModel::run_on_cpu() {
  return run_model(request,
                   *kernels::make_cpu_backend({.threads = 2, .kept_bytes = 1 << 20}, [] {}), {});
}

SmokeOutcome smoke(const Path& folder, const SmokeOptions& options, const Controls& controls) {
  SmokeOutcome outcome;
  FileSystem& fs = real_file_system();
  outcome.result =
      run_smoke(fs, *open_directory(classify(fs, folder)), options, controls, outcome.report);
  return outcome;
}

}  // namespace checkpoint::test
