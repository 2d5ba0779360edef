// What a repair needs that the donor cannot supply, and the fix that gets it.
#pragma once

#include "checkpoint/repair.h"
#include "ops/repair/ledger.h"

namespace checkpoint {

// Takes the files that the donor has nothing of, and that have no checksums, out of the target:
// nothing could show a fault in them, so they are neither read nor recorded. Returns their names.
std::vector<std::string> drop_unknowable_files(const Checksums* stored, Target& target);

class Shortfall {
 public:
  Shortfall(const Directory& directory, const Donor& donor, const RepairOptions& options,
            const Target& target, const Ledger& ledger);

  // The donor's missing or damaged files that would end the shortfall, lost copied files included.
  [[nodiscard]] std::vector<std::string> needed_files() const;
  // Throws repair.source_lacks if a tensor is wrong and the donor has no good copy of it.
  void require_none() const;
  // The command that repairs from the Hub, by way of a new folder if the repository is unknown. It
  // is for a download whose own files must not be overwritten.
  [[nodiscard]] Fix fetch_afresh() const;

 private:
  void note_lacking(const std::string& tensor, const Item& item);
  [[nodiscard]] std::vector<std::string> lost_copies() const;
  [[nodiscard]] Fix fix() const;

  const Directory& directory_;
  const Donor& donor_;
  const RepairOptions& options_;
  const Target& target_;
  const Ledger& ledger_;
  std::set<std::string> tensors_;
  std::set<std::string> files_;
  bool knows_files_ = true;
};

}  // namespace checkpoint
