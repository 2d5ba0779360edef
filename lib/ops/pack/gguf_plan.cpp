#include "ops/pack/gguf_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/commands.h"
#include "base/text.h"
#include "inputs/table/gguf_table.h"

namespace checkpoint {
namespace {

void require_storable_scale(const TableInfo& info) {
  if (!is_valid_gguf_scale(info.scale)) {
    fail(code::kPackBadScale,
         {.message = fmt::format("the PLE table under {} has the scale {}, but needs a finite one "
                                 "above 0",
                                 info.path, info.scale),
          .fix = command::verify_bytes(info.path).after_advice("find the damaged file: ")});
  }
  if (info.format == RowFormat::kBf16 && info.scale != 1) {
    fail(code::kPackScaledBf16,
         {.message = fmt::format("the BF16 table under {} has the scale {}, for which a table GGUF "
                                 "has no place",
                                 info.path, info.scale),
          .details = {"Without it every value would be wrong, and applying it would round them."},
          .fix = "pack the release that this table was widened from"});
  }
}

// A transform that interleaves its operands: each output row is the concatenation of that row's
// part of every operand.
void join_parts(const TransformCall& call) {
  auto out = call.out.begin();
  for (std::uint64_t row = 0; row < call.units; ++row) {
    for (const Operand& part : call.operands) {
      const std::size_t bytes = part.bytes.size() / call.units;
      out = std::ranges::copy(part.bytes.subspan(row * bytes, bytes), out).out;
    }
  }
}

ContentPtr rows_of(const StoredTable& table, const TableShard& shard) {
  const std::uint64_t bytes = table.shard_rows * table.info.row_bytes;
  if (shard.size() == 1) return single_extent(bytes, Copied{shard[0].file, shard[0].offset});
  Derived joined{std::make_shared<Transform>(Transform{table.info.row_bytes, join_parts})};
  for (const RowPart& part : shard) {
    joined.operands.push_back({part.offset, table.shard_rows * part.bytes, part.file});
  }
  return single_extent(bytes, std::move(joined));
}

}  // namespace

Plan plan_table_gguf(const StoredTable& table, std::string name, std::uint64_t block_bytes) {
  require_storable_scale(table.info);
  const std::string header = table_gguf_header(table.info, base_name(table.info.path));
  OutputFile file{{std::move(name), FileRole::kTable}};
  // The header's region is named after its digest, so that a change to the header changes the
  // plan's identity.
  file.append(RegionKind::kHeader, hex_digest_of(header), single_extent(header.size(), header));
  for (std::size_t shard = 0; shard < table.shards.size(); ++shard) {
    file.append(RegionKind::kTensor, fmt::format("shard_{}", shard),
                rows_of(table, table.shards[shard]));
  }
  return {.sources = table.files, .files = {std::move(file)}, .block_bytes = block_bytes};
}

Shape shard_shape(const StoredTable& table) {
  return {table.shard_rows,
          table.info.format == RowFormat::kNvfp4 ? table.info.row_bytes : table.info.width};
}

TensorMap map_table_gguf(ReadOnlyFileSystem& fs, const Path& folder, const StoredTable& table,
                         const Plan& plan, const Shape& shape) {
  const bool has_codes = table.info.format == RowFormat::kNvfp4;
  const DType value_type = table.info.format == RowFormat::kFp8 ? DType::kE4M3 : DType::kBF16;
  TensorMap map(fs, folder);
  const FileLayout& layout = plan.files.front().layout;
  for (const Region& region : layout.regions) {
    if (region.kind != RegionKind::kTensor) continue;
    map.add(region.name, has_codes ? DType::kU8 : value_type, shape, layout.name, region.offset,
            has_codes ? table.shards.front().front().bytes : 0);
  }
  return map;
}

}  // namespace checkpoint
