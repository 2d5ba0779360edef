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
  // If so, its schema comes from `schema_of_entries`.
  [[nodiscard]] bool has_unknown_family() const { return model.config_fault.has_value(); }
  // Whether there is a reason to prefer its bytes to those that were sealed as found.
  [[nodiscard]] bool overrules_seals() const;
};

// Stands in for the schema of a family that cannot be converted: the tensors that the index lists,
// without recipes or an architecture.
Schema schema_of_entries(const FtwIndex& index);
// Binds each tensor of such a schema to the download's tensor of its name, type and shape. That is
// a guess, which only checksums can confirm.
Binding bind_by_name(const Schema& schema, const Catalog& catalog);

// Whether the two are of the same commit on the Hub. Nullopt unless both record one.
std::optional<bool> is_same_revision(const Directory& directory, const Donor& donor);

Donor donor_from(const Download& download, const Directory& recipient);
// `directory` must have an index.
Donor donor_from(const Directory& directory, const Directory& recipient);

}  // namespace checkpoint
