// Works out what a repair must save before it starts: all that it replaces without proof that it is
// wrong. The proof is a checksum that the new bytes match.
#pragma once

#include "formats/ftw/undo_file.h"
#include "ops/repair/ledger.h"
#include "ops/repair/steps.h"

namespace checkpoint {

class Backup {
 public:
  // Reads the headers of the directory's undo files.
  explicit Backup(const Directory& directory);

  // What earlier repairs, or interrupted runs of this one, took on trust.
  [[nodiscard]] const std::set<std::string>& trusted_earlier() const { return trusted_earlier_; }

  void plan(const Donor& donor, const Target& target, const Survey& survey, const Steps& steps,
            const Ledger& ledger);

  // After `plan`:
  [[nodiscard]] bool is_needed() const { return is_needed_; }
  [[nodiscard]] const UndoRecord& record() const { return record_; }
  [[nodiscard]] const std::string& file_name() const { return file_name_; }

 private:
  void plan_file(const FileLayout& layout, const ExistingFile& existing, const FileStep& step,
                 std::vector<SavedRange> unproven, bool is_proven);
  void set_aside(const std::string& name, std::string_view suffix);
  void save_whole(std::string_view name);

  const Directory& directory_;
  std::set<std::string> trusted_earlier_;
  std::string file_name_;
  UndoRecord record_;
  bool is_needed_ = false;
};

}  // namespace checkpoint
