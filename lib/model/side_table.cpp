#include "model/side_table.h"

#include <fmt/format.h>

#include "base/floats.h"
#include "base/text.h"

namespace checkpoint {

std::string_view describe(TableForm form) {
  if (form == TableForm::kFp8) return "FP8";
  return form == TableForm::kBf16 ? "BF16" : "NVFP4";
}

std::vector<Input> SideTable::tensors_in(TableForm form) const {
  if (!ple) return tensors;
  const bool nvfp4 = form == TableForm::kNvfp4;
  const DType type = nvfp4 ? DType::kU8 : (form == TableForm::kFp8 ? DType::kE4M3 : DType::kBF16);
  std::vector<Input> inputs;
  for (std::uint64_t shard = 0; shard < ple->shards; ++shard)
    inputs.push_back(
        {ple->shard_name(shard), {type}, {ple->shard_rows, nvfp4 ? ple->width / 2 : ple->width}});
  for (std::uint64_t shard = 0; nvfp4 && shard < ple->shards; ++shard) {
    inputs.push_back({ple->tensor_name(fmt::format("shard_{}.weight_scale", shard)),
                      {DType::kE4M3},
                      {ple->shard_rows, ple->width / kNvfp4Group}});
  }
  inputs.push_back(
      {ple->tensor_name(nvfp4 ? "weight_scale_2" : "weight_scale"), kFloats, {}, Fit::kOneValue});
  return inputs;
}

std::uint64_t SideTable::bytes_in(TableForm form) const {
  std::uint64_t bytes = 0;
  for (const Input& input : tensors_in(form)) {
    if (input.fit != Fit::kOneValue)
      bytes += element_count(input.shape) * byte_width(input.types.first());
  }
  return bytes;
}

SideTable ple_table(TableSpec spec) { return {.name = "PLE table", .ple = std::move(spec)}; }

std::string lookup_key(std::string_view tensor) {
  const std::size_t infix = tensor.find(kTableInfix);
  if (infix == std::string_view::npos) return std::string(tensor);
  std::string key(tensor.substr(infix));
  const std::string shard = std::string(kTableInfix) + "shard_";
  const std::size_t digits = key.find('.', shard.size()) - shard.size();
  if (!key.starts_with(shard)) return key;
  if (const auto number = parse_number(key.substr(shard.size(), digits)))
    key.replace(shard.size(), digits, std::to_string(*number));
  return key;
}

}  // namespace checkpoint
