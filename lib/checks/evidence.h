// What a verification has held against what. Each check that compares bytes enters its outcome
// here, and all that the result claims follows from it. Findings, and so --allow, play no part.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "checkpoint/verify.h"

namespace checkpoint {

enum class Match {
  kNotCompared,  // or only in part, with no difference in that part
  kSame,
  kDiffers,
};

inline Match match_if(bool is_same) { return is_same ? Match::kSame : Match::kDiffers; }

// Some bytes against each thing that could vouch for them.
struct Matches {
  Match checksums = Match::kNotCompared;
  Match source = Match::kNotCompared;
  Match hub_hashes = Match::kNotCompared;

  [[nodiscard]] bool any(Match match) const {
    return checksums == match || source == match || hub_hashes == match;
  }
  [[nodiscard]] bool are_proven() const { return any(Match::kSame) && !any(Match::kDiffers); }
};

// A config, a tokenizer, the index, or any other file without weights.
struct SmallFile {
  enum class Presence {
    kThere,
    kLost,
    kAdded,         // serving reads it, and the conversion did not put it there
    kOnlyInSource,  // serving would read it, and the directory is not known to have had it
  };

  Presence presence = Presence::kThere;
  Matches matches;

  [[nodiscard]] bool has_changed() const {
    return presence != Presence::kThere || matches.any(Match::kDiffers);
  }
};

struct Evidence {
  Matches weights;  // all of them together
  std::map<std::string, SmallFile> small_files;

  // These four are from the checksums of an FTW directory.
  std::optional<Grounds> grounds;    // the weakest
  std::set<std::string> read_files;  // that were held against them from end to end
  std::set<std::string, std::less<>> damaged_tensors;
  std::map<std::string, Grounds, std::less<>> intact_tensors;

  [[nodiscard]] bool has_changed_files() const;
};

VerifiedBytes verified_bytes(const Evidence& evidence);

// `was_tried` is false if the inference was wanted, but could not be begun.
ModelRun model_run(const std::optional<SmokeResult>& smoke, const std::optional<ChatResult>& chat,
                   bool was_tried);

}  // namespace checkpoint
