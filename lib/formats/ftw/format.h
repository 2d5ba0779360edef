// The names and constants of an FTW directory. See docs/formats.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint {

inline constexpr std::string_view kIndexName = "freetoken_weight.json";
inline constexpr std::string_view kChecksumsName = "freetoken_checksums.json";
inline constexpr std::string_view kJournalName = "freetoken_resume.log";
inline constexpr std::string_view kMoveRecordName = "freetoken_move.bundle";
inline constexpr std::string_view kRepairLogName = "freetoken_repair.log";
// How the "converter" of an index that we wrote begins.
inline constexpr std::string_view kConverterName = "ft-checkpoint";
// Recorded in place of the download's path under --hide-paths. An empty path would not do, since a
// repair fills that in.
inline constexpr std::string_view kHiddenPath = "(hidden)";
inline constexpr std::uint64_t kFtwAlignment = 4096;

enum class TensorKind { kWeight, kBank };

std::string_view kind_name(TensorKind kind);

// How the expert banks are laid out. All empty for a dense model.
struct BankFormats {
  std::string common;                  // the format of most layers
  std::vector<std::string> per_layer;  // empty unless the layers differ in format
  std::optional<std::uint64_t> layers;

  bool operator==(const BankFormats&) const = default;
};

std::string shard_file_name(std::size_t number);
std::string table_file_name(std::size_t number);
std::string undo_file_name(std::size_t number);
std::string bank_entry_name(std::string_view bank, std::uint64_t layer);
bool is_global_scale_bank(std::string_view name);
// Whether `name` is one that only a converter creates: a shard, a packed table file, the index, the
// checksums, a log, a move's record, an undo file, or the temporary name of one of those.
bool is_converter_file_name(std::string_view name);

}  // namespace checkpoint
