// What every operation returns. The library never prints and never exits. controls.h says what may
// throw, and what may run in parallel.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace checkpoint {

// The values are the tools' exit codes.
enum class Status {
  kGood = 0,
  kDamaged = 1,  // the input is damaged, incomplete or not servable
  kUsage = 2,
  kUnable = 3,  // I/O error, no space, unsupported model
  kInterrupted = 130,
};

enum class Severity { kError, kWarning, kNote };

// Where a fault lies. What is not known, or does not apply, is left empty.
struct Place {
  std::string file;                     // a name within the folder that the finding is about
  std::string tensor;                   // empty for a header or padding
  std::optional<std::uint64_t> offset;  // in the file
  std::optional<std::uint64_t> bytes;   // absent if only the beginning of the fault is known
};

// Text may hold any bytes that a file or tensor name does: escape it before showing it.
struct Finding {
  std::string code;  // stable; listed in docs/findings.md
  Severity severity = Severity::kError;
  Status status = Status::kDamaged;  // the run's status if this finding is an error
  std::string message;
  std::vector<std::string> details;  // further lines of the message
  std::vector<std::string> files;    // paths, or names within the folder that `message` is about
  std::string fix;                   // may be empty in a warning or a note
  std::string check;                 // the name of the check that produced the finding, if any
  // The caller has allowed this code, so the finding fails nothing. An error becomes a warning.
  bool allowed = false;
  std::vector<Place> places;  // for a finding about tensors or bytes
  // The fix as commands to run in order, each a list of words. Empty unless they can run as they
  // stand, and discard nothing that the user chose.
  std::vector<std::vector<std::string>> fix_commands;
};

enum class CheckStatus { kPassed, kFailed, kSkipped };

struct Check {
  std::string name;
  CheckStatus status = CheckStatus::kSkipped;
  std::string reason;  // why the check was skipped, or what it covered
  // When it ended, in seconds on std::chrono::steady_clock. Checks run one after the other, so the
  // time since the check before it is its duration.
  double ended_at = 0;
};

struct Report {
  std::vector<Check> checks;
  std::vector<Finding> findings;
  std::vector<std::string> serve_flags;  // words that `ft serve` needs for this model

  // kGood if there is no error. Errors of different statuses take precedence in this order:
  // kInterrupted, kUsage, kDamaged, kUnable.
  [[nodiscard]] Status status() const;
  [[nodiscard]] bool ok() const { return status() == Status::kGood; }
};

}  // namespace checkpoint
