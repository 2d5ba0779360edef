#include "checkpoint/inspect.h"

#include <fmt/core.h>

#include "inputs/bundle/bundle.h"
#include "inputs/table/find_table.h"
#include "inputs/table/row_reader.h"
#include "ops/inspect/describe.h"
#include "ops/verify/verify.h"

namespace checkpoint {
namespace {

std::uint64_t write_bundle(FileSystem& fs, const Subject& subject, const std::string& typed) {
  const Path path = fs.resolve(typed);
  require_outside(fs, typed, subject.path);
  if (fs.info(path, Links::kKeep).exists() && !is_bundle(fs, path)) {
    fail(code::kUsageInvalid, {.message = fmt::format("{} exists, and is no bundle", path.string()),
                               .files = {path},
                               .fix = "choose another name, such as /tmp/report.zst"});
  }
  // It holds exactly what these ask for, so they find the same in it.
  const std::string bytes = record_bundle(*subject.fs, subject.path, [&](FileSystem& recorder) {
    const Subject recorded = classify(recorder, subject.path);
    verify_quickly(recorded);
    describe_subject(recorded, std::nullopt);
  });
  publish_file(fs, path, bytes);
  return bytes.size();
}

std::vector<float> read_row(const Subject& subject, std::uint64_t row, Report& report) {
  if (subject.bundle || subject.kind == SubjectKind::kSafetensors) {
    fail(code::kUsageInvalid, {.message = subject.bundle ? "a bundle holds no rows"
                                                         : "one file does not tell where a row is",
                               .fix = "give the model's folder, or a table GGUF"});
  }
  std::optional<StoredTable> table = find_table(*subject.fs, subject.path, report);
  if (!table) return {};
  RowReader reader(*subject.fs, std::move(*table));
  std::vector<float> values(reader.info().width);
  reader.read(row, values);
  return values;
}

}  // namespace

InspectResult inspect(const InspectOptions& options) {
  InspectResult result;
  attempt(result.report, [&] {
    FileSystem& fs = real_file_system();
    const Subject subject = find_subject(fs, options.path);
    Inspection& inspection = result.inspection.emplace(describe_subject(subject, options.tensors));
    inspection.structure = verify_quickly(subject);
    if (!options.bundle.empty())
      inspection.bundle_bytes = write_bundle(fs, subject, options.bundle);
    if (options.row) inspection.row = read_row(subject, *options.row, result.report);
  });
  return result;
}

}  // namespace checkpoint
