#include "plan/tables/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/floats.h"
#include "base/regex.h"
#include "base/text.h"
#include "commands/commands.h"

namespace checkpoint {
namespace {

using Names = std::set<std::string>;

std::vector<std::string> as_list(const Names& names) { return {names.begin(), names.end()}; }

class PleDiagnosis {
 public:
  PleDiagnosis(Report& report, const Census& census, const Catalog& catalog, const FixMaker& fix)
      : report_(report), census_(census), catalog_(catalog), fix_(fix), folder_(catalog.folder()) {}

  void check_presence() {
    const std::vector<std::uint64_t> missing = census_.missing_shards();
    if (census_.uncertain) return;
    if (missing.size() == census_.shards().size()) {
      report_no_shards();
      return;
    }
    if (!missing.empty()) report_gaps(missing);
    check_scales(missing);
  }

  void check_duplicates() {
    Names files;
    std::vector<std::uint64_t> twice;
    const auto note_if_duplicated = [&](const CensusEntry& slot) {
      if (slot.duplicate_files.empty()) return false;
      files.insert(slot.file_name);
      files.insert(slot.duplicate_files.begin(), slot.duplicate_files.end());
      return true;
    };
    for (std::uint64_t shard = 0; shard < census_.shards().size(); ++shard) {
      if (note_if_duplicated(census_.shards()[shard])) twice.push_back(shard);
    }
    // A duplicate scale is an error too: the engine takes the last one that it finds, which may not
    // belong to these shards.
    if (!note_if_duplicated(census_.scale()) && twice.empty()) return;
    add_finding(
        code::kPleDuplicate,
        fmt::format("PLE tensors under {} are stored twice, with no index to decide", folder_),
        {twice.empty() ? "twice: the scale" : "duplicate table shards: " + as_ranges(twice),
         "in the files: " + folded(as_list(files))},
        files);
  }

  void check_shapes() {
    check_slot_shapes(census_.shards(), "table shard");
    check_slot_shapes(census_.shard_scales(), "the scale of table shard");
    if (const CensusEntry& scale = census_.scale(); scale.is_mismatched()) {
      note_mismatch(*scale.tensor,
                    fmt::format("the scale: expected one number, found {}",
                                describe(scale.tensor->dtype, *scale.tensor->shape)));
    }
    for (const StoredTensor* extra : census_.unexpected) {
      note_mismatch(*extra, fmt::format("{}: has no place in a table of {}", extra->name,
                                        counted(census_.spec().shards, "table shard")));
    }
    if (mismatches_.empty()) return;
    add_finding(
        code::kPleMismatch,
        fmt::format("the PLE table under {} differs from what config.json calls for", folder_),
        mismatches_, mismatched_files_);
  }

 private:
  void add_finding(const Code& code, std::string message, std::vector<std::string> details,
                   const Names& files) {
    add(report_, code,
        {std::move(message), std::move(details), as_list(files), fix_(as_list(files))});
  }

  [[nodiscard]] Names files_of(const std::vector<std::uint64_t>& shards) const {
    Names holders;
    for (const std::uint64_t shard : shards) holders.insert(census_.shards()[shard].file_name);
    if (holders.erase("") > 0) holders.insert(census_.lost_files.begin(), census_.lost_files.end());
    return holders;
  }

  // Adds the files to `details`, separating those that are missing from those that exist but lack
  // their shards.
  void list_files(const Names& holders, std::vector<std::string>& details) const {
    std::vector<std::string> absent = as_list(holders);
    std::vector<std::string> lacking;
    for (const CatalogFile& file : catalog_.files()) {
      if (file.info.exists() && std::erase(absent, file.name) > 0) lacking.push_back(file.name);
    }
    if (!absent.empty()) details.push_back("missing files:  " + folded(absent));
    if (!lacking.empty())
      details.push_back("not in the files that should hold them: " + folded(lacking));
  }

  void report_no_shards() {
    const auto size_as = [&](TableForm form) {
      return fmt::format("{} as {}", byte_size(census_.table.bytes_in(form)), describe(form));
    };
    std::vector<std::string> details = {fmt::format(
        "The model needs its PLE table, which has {} table shards: {}.", census_.spec().shards,
        census_.form ? size_as(*census_.form)
                     : size_as(TableForm::kFp8) + " or " + size_as(TableForm::kBf16))};
    Names holders = files_of(census_.missing_shards());
    if (!census_.scale().file_name.empty()) holders.insert(census_.scale().file_name);
    list_files(holders, details);
    details.emplace_back(
        "This does not mean that the other weights are corrupt. Older FreeToken converters left "
        "the table out.");
    add_finding(code::kPleNoShards, fmt::format("no PLE shards found under {}", folder_), details,
                holders);
  }

  void report_gaps(const std::vector<std::uint64_t>& missing) {
    const std::uint64_t found = census_.shards().size() - missing.size();
    const bool only_the_tail = missing.front() == found;
    const Names holders = files_of(missing);
    std::vector<std::string> details = {"missing table shards: " + as_ranges(missing)};
    list_files(holders, details);
    details.emplace_back(
        only_the_tail ? "A copy or download stopped early. This does not mean that the other files "
                        "are corrupt."
                      : "Files often hold the table shards sorted as text (1, 10, 100, 2), so "
                        "a missing file leaves scattered gaps. This does not mean that the other "
                        "files are corrupt.");
    add_finding(
        only_the_tail ? code::kPleIncomplete : code::kPleNonContiguous,
        fmt::format("PLE shards under {} are {}: found {} of {}", folder_,
                    only_the_tail ? "incomplete" : "non-contiguous", found, census_.spec().shards),
        details, holders);
  }

  void check_scales(const std::vector<std::uint64_t>& missing_shards) {
    const Names already_named = files_of(missing_shards);
    std::vector<std::string> details;
    Names holders;
    const auto require = [&](const CensusEntry& slot) {
      if (!slot.is_missing() || !slot.is_required() || already_named.contains(slot.file_name))
        return;
      details.push_back("missing: " + slot.expected.name +
                        (slot.file_name.empty() ? "" : ", of " + slot.file_name));
      if (!slot.file_name.empty()) holders.insert(slot.file_name);
    };
    require(census_.scale());
    std::ranges::for_each(census_.shard_scales(), require);
    if (details.empty()) return;
    add_finding(code::kPleNoScale, fmt::format("the PLE table under {} lacks its scale", folder_),
                details, holders);
  }

  void note_mismatch(const StoredTensor& tensor, std::string line) {
    mismatched_files_.insert(catalog_.file_of(tensor).name);
    mismatches_.push_back(std::move(line));
  }

  void check_slot_shapes(std::span<const CensusEntry> slots, std::string_view what) {
    std::map<std::string, std::vector<std::uint64_t>> by_finding;
    for (std::uint64_t shard = 0; shard < slots.size(); ++shard) {
      const StoredTensor* tensor = slots[shard].tensor;
      if (!slots[shard].is_mismatched()) continue;
      by_finding[describe(tensor->dtype, *tensor->shape)].push_back(shard);
      mismatched_files_.insert(slots[shard].file_name);
    }
    for (const auto& [found, shards] : by_finding) {
      const Input& expected = slots.front().expected;
      mismatches_.push_back(fmt::format("{} {}: expected {}, found {}", what, as_ranges(shards),
                                        describe(expected.types.first(), expected.shape), found));
    }
  }

  Report& report_;
  const Census& census_;
  const Catalog& catalog_;
  const FixMaker& fix_;
  std::string folder_;
  std::vector<std::string> mismatches_;
  Names mismatched_files_;
};

// For a table of only a few tensors, such as Engram: names each faulty tensor, where PleDiagnosis
// would summarize ranges of shards.
void diagnose_by_tensor(Report& report, const Census& census, const Path& folder,
                        const FixMaker& fix) {
  std::vector<std::string> details;
  for (const CensusEntry& slot : census.slots) {
    const Input& expected = slot.expected;
    if (slot.is_missing() && !census.uncertain) details.push_back("missing: " + expected.name);
    if (!slot.is_mismatched()) continue;
    details.push_back(fmt::format("{}: expected {} {}, found {}", expected.name,
                                  expected.types.describe(), describe(expected.shape),
                                  describe(slot.tensor->dtype, *slot.tensor->shape)));
  }
  if (details.empty()) return;
  if (!census.lost_files.empty()) details.push_back("missing files: " + folded(census.lost_files));
  details.emplace_back(
      "FreeToken reads this table from safetensors files beside the FTW shards. This does not mean "
      "that the other files are corrupt.");
  add(report, code::kTableMissing,
      {fmt::format("the {} is missing under {}", census.table.name, folder), std::move(details),
       census.lost_files, fix(census.lost_files)});
}

}  // namespace

bool diagnose_table(Report& report, const Census& census, const Catalog& catalog,
                    const FixMaker& fix) {
  const bool no_findings = attempt(report, [&] {
    if (!census.table.ple) return diagnose_by_tensor(report, census, catalog.folder(), fix);
    PleDiagnosis diagnosis(report, census, catalog, fix);
    diagnosis.check_presence();
    diagnosis.check_duplicates();
    diagnosis.check_shapes();
  });
  return no_findings && census.is_complete();
}

void check_hash_constants(Report& report, const TableSpec& spec, Bytes sizes, Bytes offsets,
                          const Path& folder, const Fix& fix) {
  std::vector<std::string> details;
  for (std::size_t head = 0; head < spec.heads; ++head) {
    const auto size = load<std::int64_t>(sizes, head);
    const auto offset = load<std::int64_t>(offsets, head);
    if (size > 0 && offset >= 0 && size <= static_cast<std::int64_t>(spec.rows()) - offset)
      continue;
    details.push_back(fmt::format("head {}: {} rows from row {}", head, size, offset));
  }
  if (details.empty()) return;
  add(report, code::kPleBadConstants,
      {.message = fmt::format("the n-gram hash constants under {} address rows outside the PLE "
                              "table, which has {}",
                              folder, with_commas(spec.rows())),
       .details = std::move(details),
       .fix = fix});
}

void require_literal_path(const Path& folder) {
  // Report the first path component that has brackets: renaming a deeper one would not be enough.
  static const Regex kCharacterSet(R"((?s)[^[]*\[!?+.[^]]*\])", "");  // as Python's glob reads one
  for (const std::string_view step : split(folder, '/')) {
    if (!kCharacterSet.matches_start(step)) continue;
    const std::string_view prefix(folder.data(), step.data() + step.size());
    std::string plain(step);
    std::ranges::replace(plain, '[', '(');
    std::ranges::replace(plain, ']', ')');
    fail(code::kPlePatternPath,
         {.message = fmt::format("FreeToken cannot find the PLE table under {}", folder),
          .details = {"It reads the [ ] in that path as a pattern. The table itself is fine."},
          .fix = fmt::format("rename {} to {}", prefix, plain)});
  }
}

}  // namespace checkpoint
