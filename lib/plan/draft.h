// The draft head: the mtp.* tensors with which the engine decodes speculatively. It will not take
// them from an FTW directory, but from any other folder that has them and a config. So they go
// into a folder of their own, unchanged.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/safetensors/catalog.h"

namespace checkpoint {

struct OutputFile;

inline constexpr std::string_view kDraftFolder = "mtp";
// An index lists both among its copied files, whose loss is no damage.
inline constexpr std::string_view kDraftWeightsName = "mtp/model.safetensors";
inline constexpr std::string_view kDraftConfigName = "mtp/config.json";

inline bool is_draft_file(std::string_view name) {
  return name == kDraftWeightsName || name == kDraftConfigName;
}

inline bool is_draft_tensor(std::string_view name) { return name.starts_with("mtp."); }

// What a catalog has of a head. It points into that catalog.
struct Draft {
  std::vector<const StoredTensor*> tensors;  // the readable ones, in the order of the output
  std::set<FileId> bad_files;                // that should hold another, or hold one a second time

  [[nodiscard]] bool is_whole() const { return !tensors.empty() && bad_files.empty(); }
  [[nodiscard]] std::uint64_t bytes() const;
};

Draft find_draft(const Catalog& catalog);

// Plans kDraftWeightsName, with the catalog's files as its sources.
OutputFile plan_draft(const Draft& draft);

}  // namespace checkpoint
