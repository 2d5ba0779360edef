#include "inputs/table/gguf_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/limits.h"
#include "base/text.h"
#include "commands/commands.h"
#include "inputs/table/stored_table.h"

namespace checkpoint {
namespace {

constexpr const char* kArchitectureKey = "general.architecture";
constexpr const char* kSourceKey = "strata.ple.source";
constexpr const char* kFormatKey = "strata.ple.format";
constexpr const char* kScaleKey = "strata.ple.scale";

Fix repack_advice(const std::string& file) {
  return command::pack_again(file).after_advice(
      "download it again, or pack it from the model's folder: ");
}

[[noreturn]] void reject(const std::string& file, std::string_view cause) {
  fail(code::kGgufBadTable,
       {.message = fmt::format("the PLE table in {} cannot be used: {}", file, cause),
        .files = {file},
        .fix = repack_advice(file)});
}

const GgufTensor& table_tensor(const GgufHeader& header, const std::string& file) {
  const auto found = std::ranges::find(header.tensors, kGgufTableName, &GgufTensor::name);
  if (found != header.tensors.end()) return *found;
  fail(code::kGgufNoTable,
       {.message = fmt::format("{} holds no PLE table: it has {}, but not {}", file,
                               counted(header.tensors.size(), "tensor"), kGgufTableName),
        .files = {file},
        .fix = "if the model is split into several GGUF files, give the one with the table"});
}

const RowTraits& row_traits_of(const GgufHeader& header, const GgufTensor& tensor,
                               const std::string& file) {
  const std::optional<std::string> named = header.text(kFormatKey);
  std::string found = fmt::format("ggml type {}", tensor.ggml_type);
  std::vector<std::string> supported;
  for (const RowTraits& traits : row_formats()) {
    supported.emplace_back(traits.name);
    if (traits.ggml_type != tensor.ggml_type) continue;
    if (!traits.is_plain_bytes() || named == traits.strata_format) return traits;
    if (!named) reject(file, fmt::format("its type is I8, but there is no {}", kFormatKey));
    found = fmt::format("the format \"{}\"", *named);
  }
  fail(code::kUnsupportedFormat,
       {.message = fmt::format("the PLE table in {} has {}, which is unsupported", file, found),
        .details = {"Supported row formats: " + joined(supported)},
        .files = {file},
        .fix = repack_advice(file)});
}

float scale_of(const GgufHeader& header, const std::string& file) {
  const std::optional<double> scale = header.number(kScaleKey);
  if (!scale || !is_valid_gguf_scale(*scale)) {
    reject(file, fmt::format("{} is {}, but must be a finite number above 0", kScaleKey,
                             scale ? fmt::format("{}", *scale) : "missing"));
  }
  return static_cast<float>(*scale);
}

// Throws if the file ends before the table does. If the table is the only tensor, also throws if
// more than `slack` bytes follow it.
void require_size(const GgufTable& table, std::uint64_t size, std::uint64_t slack) {
  const bool is_short = size < table.end();
  if (!is_short && (table.other_tensors > 0 || size - table.end() <= slack)) return;
  const std::string& file = table.info.path;
  fail(is_short ? code::kFileShort : code::kFileLong,
       {.message =
            fmt::format("{} is too {}: it has {} bytes, and its PLE table ends after {}", file,
                        is_short ? "short" : "long", with_commas(size), with_commas(table.end())),
        .details = {is_short ? "A copy or download stopped early."
                             : "Strata wants the table to end with the file. Padding that "
                               "general.alignment does not declare would shift every row."},
        .files = {file},
        .fix = repack_advice(file)});
}

void check_for_strata(const GgufHeader& header, const GgufTable& table, Report& report) {
  const std::string& file = table.info.path;
  if (table.info.width != kStrataWidth) {
    reject(file, fmt::format("its rows have {} values, and Strata reads only rows of {}",
                             table.info.width, kStrataWidth));
  }
  if (table.other_tensors == 0 && table.data_offset != header.data_start) {
    reject(file, "as the file's only tensor it must have offset 0");
  }
  if (traits_of(table.info.format).in_every_strata) return;
  add(report, code::kGgufNewerReader,
      {.message = fmt::format("{} has {} rows, which not every version of Strata reads", file,
                              name_of(table.info.format)),
       .files = {file},
       .fix = "if Strata refuses it, update Strata or use an FP8 or IQ4_NL table"});
}

}  // namespace

bool is_valid_gguf_scale(double scale) {
  using Limits = std::numeric_limits<float>;
  return scale >= Limits::denorm_min() && scale <= Limits::max();
}

GgufTable describe_table_gguf(const GgufHeader& header, const std::string& file) {
  const GgufTensor& tensor = table_tensor(header, file);
  const RowTraits& traits = row_traits_of(header, tensor, file);
  // FP8 and NVFP4 are stored as plain I8, so for them the first dimension counts bytes, not values.
  const std::uint64_t group = traits.is_plain_bytes() ? traits.group_bytes : traits.group_values;
  const Shape& dims = tensor.dims;
  if (dims.size() != 2 || dims[0] == 0 || dims[1] == 0 || dims[0] % group != 0) {
    reject(file, fmt::format("its dimensions {} are not rows of {}", describe(dims), traits.name));
  }
  limit::enforce(dims[0], limit::kDimension, "the length of a row", file);
  const std::uint64_t width = dims[0] / group * traits.group_values;
  limit::enforce(dims[1], limit::kBytes / traits.row_bytes(width), "the number of rows", file);
  return {.info = {.path = file,
                   .home = TableHome::kGguf,
                   .format = traits.format,
                   .rows = dims[1],
                   .width = width,
                   .row_bytes = traits.row_bytes(width),
                   .scale = traits.is_plain_bytes() ? scale_of(header, file) : 1},
          .data_offset = header.data_start + tensor.offset,
          .other_tensors = header.tensors.size() - 1,
          .architecture = header.text(kArchitectureKey).value_or(""),
          .source = header.text(kSourceKey).value_or("")};
}

void check_table_gguf(const GgufFile& gguf, const Location& location, Report& report) {
  const Path& path = location.path;
  if (gguf.fault) add(report, *gguf.fault);
  record_check(report, "header", !gguf.fault);
  std::optional<GgufTable> table;
  if (gguf.header) {
    const GgufHeader& header = *gguf.header;
    run_check(report, "ple", [&] {
      check_for_strata(header, table.emplace(describe_table_gguf(header, path)), report);
    });
  } else {
    skip_check(report, "ple", "the header cannot be read");
  }
  if (table) {
    run_check(report, "files",
              [&] { require_size(*table, location.fs->info(path, Links::kFollow).size, 0); });
  } else {
    skip_check(report, "files", "the header does not tell the table's size");
  }
}

StoredTable find_gguf_table(const GgufHeader& header, const SourceFile& file) {
  const GgufTable table = describe_table_gguf(header, file.path());
  require_size(table, file.info().size,
               header.alignment - 1);  // ggml's writers pad the last tensor too
  return {.info = table.info,
          .files = {file},
          .shard_rows = table.info.rows,
          .shards = {{{0, table.data_offset, table.info.row_bytes}}}};
}

std::string table_gguf_header(const TableInfo& info, const std::string& source) {
  const RowTraits& traits = traits_of(info.format);
  const std::string_view type = info.format == RowFormat::kFp8 ? "F8_E4M3" : traits.name;
  std::vector<GgufKey> keys = {
      {kArchitectureKey, "strata-ple"},
      {"general.name", fmt::format("PLE n-gram table, {} from the checkpoint", type)},
      {kSourceKey, is_utf8(source) ? source : printable(source)}};  // GGUF's texts are UTF-8
  if (traits.is_plain_bytes()) {
    keys.push_back({kFormatKey, std::string(traits.strata_format)});
    keys.push_back({kScaleKey, info.scale});
  }
  const Shape dims = {traits.is_plain_bytes() ? info.row_bytes : info.width, info.rows};
  return serialize_gguf(keys, {{std::string(kGgufTableName), dims, traits.ggml_type}});
}

}  // namespace checkpoint
