// A donor is what a directory is compared with or mended from: its download, a part of that, or
// another FTW directory. It offers each tensor in the form that an FTW directory holds it in.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "inputs/directory/directory.h"
#include "inputs/download/download.h"
#include "plan/plan.h"

namespace checkpoint {

// Points into the folder that it was made from, which must have a schema.
struct Donor {
  const ModelFolder& model;
  const Download* download = nullptr;  // exactly one of these two is set
  const Directory* directory = nullptr;

  std::vector<SourceFile> sources;   // the catalog's files, and then a directory's shards
  std::vector<BoundTensor> tensors;  // in the order that a conversion would write them
  // The schema's tensors that the donor cannot supply, each with the files that it would take.
  std::map<std::string, std::vector<std::string>> unavailable;
  std::vector<ListedFile> copies;  // those of its small files that the recipient should have

  [[nodiscard]] const Path& folder() const { return model.folder(); }
  [[nodiscard]] Origin origin() const;
};

// Whether the two are of the same commit on the Hub. Nullopt unless both record one.
std::optional<bool> compare_revisions(const Directory& directory, const Donor& donor);

Donor donor_from(const Download& download, const Directory& recipient);
// `directory` must have an index.
Donor donor_from(const Directory& directory, const Directory& recipient);

}  // namespace checkpoint
