#include "pipeline/transaction.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "commands/hub_address.h"
#include "formats/ftw/journal.h"
#include "pipeline/destination.h"

namespace checkpoint {

Transaction::~Transaction() {
  if (!lock_ || lock_file_.empty()) return;
  Report ignored;  // a leftover lock file is harmless
  attempt(ignored, [&] {
    // Our lock file is empty. One with content belongs to the user, so leave it.
    if (fs_.info(lock_file_, Links::kKeep).size == 0) fs_.remove(lock_file_);
  });
}

void Transaction::lock() {
  if (!fs_.info(folder_, Links::kFollow).is_directory()) return;
  if (lock_file_.empty()) {
    lock_ = lock_output(fs_, folder_);
    return;
  }
  try {
    fs_.open(lock_file_, Access::kCreate, Caching::kBuffered);
  } catch (const IoError& error) {
    if (error.error_number() != EEXIST) throw;
  }
  const FileInfo found = fs_.info(lock_file_, Links::kKeep);
  std::unique_ptr<Lock> lock = lock_output(fs_, lock_file_);
  // A run that just ended may have removed the lock file after we opened it. A lock on a removed
  // file would exclude nobody.
  if (!found.is_same_as(fs_.info(lock_file_, Links::kKeep))) fail_changed(lock_file_);
  lock_ = std::move(lock);
}

void Transaction::claim(const Steps& steps) {
  if (lock_) return;
  make_directories(fs_, folder_);
  lock();
  steps.examine_again();
}

bool Transaction::commit(Writer& writer, const Steps& steps, const Context& context) {
  writer.begin();
  if (steps.prepare) steps.prepare();
  Checksums checksums;
  if (!steps.write_and_check([&] { checksums = writer.write(context); })) return false;
  steps.publish(std::move(checksums));
  fs_.remove(journal_);
  return true;
}

void Transaction::remove_leftover_journal() {
  fs_.sync_directory(folder_);  // or a crash could undo the publishing, and leave no journal either
  fs_.remove(journal_);
}

PinnedSource pin_to_earlier_run(ReadOnlyFileSystem& fs, const std::string& typed,
                                const Path& journal) {
  if (!is_hub_address(typed)) return {typed};
  const std::string asked = hub_address(parse_hub_address(typed));
  const JournalHeader earlier = read_journal(fs, journal).value_or(Journal()).header;
  const std::string pinned = earlier.command.size() > 1 ? earlier.command[1] : "";
  if (is_hub_address(pinned) && (asked == earlier.asked || asked == pinned))
    return {pinned, earlier.asked};
  return {asked, asked};
}

std::optional<std::string> wrongly_fetched_file(const Report& report) {
  const auto found = std::ranges::find(report.findings, code::kHubWrongBytes.name, &Finding::code);
  if (found == report.findings.end()) return std::nullopt;
  return found->files.front();
}

void note_refetched(Report& report, const std::set<std::string>& files) {
  if (files.empty() || !report.ok()) return;
  add(report, code::kHubRefetched,
      {.message = fmt::format("{} arrived with wrong bytes, and right at the second try",
                              counted(files.size(), "file")),
       .files = {files.begin(), files.end()}});
}

}  // namespace checkpoint
