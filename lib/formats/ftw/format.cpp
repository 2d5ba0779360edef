#include "formats/ftw/format.h"

#include <fmt/format.h>

#include "base/regex.h"

namespace checkpoint {

std::string_view kind_name(TensorKind kind) {
  return kind == TensorKind::kWeight ? "weight" : "experts_bank";
}

std::string shard_file_name(std::size_t number) {
  return fmt::format("freetoken-{:05}.ftw", number);
}

std::string table_file_name(std::size_t number) {
  return fmt::format("ple-table-{:05}.safetensors", number);
}

std::string undo_file_name(std::size_t number) {
  return fmt::format("freetoken-{:05}.undo", number);
}

std::string bank_entry_name(std::string_view bank, std::uint64_t layer) {
  return fmt::format("{}#L{:05}", bank, layer);
}

bool is_global_scale_bank(std::string_view name) {
  return name.starts_with("gate_up_global") || name.starts_with("down_global");
}

bool is_converter_file_name(std::string_view name) {
  static const Regex kNames(
      R"((freetoken-\d{5}\.(ftw|undo)|ple-table-\d{5}\.safetensors|)"
      R"(freetoken_(weight\.json|checksums\.json|move\.bundle|(resume|repair)\.log)))"
      R"((\.part|\.tmp)?\z)",
      "");
  return kNames.matches_start(name);
}

}  // namespace checkpoint
