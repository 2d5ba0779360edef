// What a repair does with one tensor or small file, once the donor as a whole has been accepted.
// The other files of this folder gather the facts for `decide`, or carry out its answer.
//
// Each checksum has grounds, the reason to believe that its bytes were right: kSealed < kDownload <
// kHub. A seal is a checksum with the lowest, made of bytes as they were found.
#pragma once

#include <optional>

#include "checkpoint/grounds.h"

namespace checkpoint {

// What the directory holds.
enum class Found {
  kPassesChecksum,  // it passes its checksum. A sealed tensor must also equal the donor's
  kEqualsDonor,     // it equals the donor's copy
  kUnchecked,       // nothing suggests damage, and there is nothing sound to compare it with
  kLost,  // some of it is missing, zeroed, a NaN, outdated or fails a checksum. For a small file:
          // it is missing or unreadable, or the user has asked for the original
  kFewBytesDiffer,  // it differs from the donor's in a few bytes
  kNoise,           // it differs throughout, and is not close to the donor's
  kTuned,           // it differs throughout, and is close to the donor's everywhere

  kEdited,  // a readable small file that differs from the donor's or from its checksum
};

// What the donor offers for it.
enum class Offer {
  kNothing,
  kCopy,
  kSameFile,   // the directory's own file, through a link, so comparing the two shows nothing
  kNotFinite,  // a copy with a NaN or an infinity where the directory has numbers
  kZeros,      // a tensor that the engine needs and no download stores, which is all zeros
  kNewFile,    // a small file that the directory is known never to have had
};

// What the directory's checksum says of that offer, or of its own bytes if there is no offer.
enum class Checksum {
  kNone,
  kAgrees,
  kDisagrees,
  kGivesWay,  // it disagrees, but is only a seal, or is of a small file that need not be exact
};

struct Facts {
  bool is_small_file = false;
  bool is_auxiliary = false;  // a scale, bias or norm, in which tuning looks much like damage
  Found found = Found::kEqualsDonor;
  // Besides being kNoise or kTuned, it has a hole or a NaN, or nothing records where it lies.
  bool is_partly_lost = false;
  Offer offer = Offer::kCopy;
  Checksum checksum = Checksum::kNone;
  std::optional<Grounds> recorded;  // the grounds of that checksum
  bool is_compared = false;         // all of the donor's copy has been read
  // The grounds that the donor's own records give its copy: the Hub's hashes, or its checksums.
  std::optional<Grounds> vouched;
  bool was_taken_on_trust = false;  // an earlier repair took it on trust
};

// How the donor's model is related to the directory's. An unrelated one has been refused already.
enum class Kinship {
  kSameRevision,  // both record one commit of the Hub
  kSameModel,     // most of the directory's remaining tensors equal the donor's
  kUnknown,       // too little remains to tell, or they record different commits
  kBaseOfSome,    // some of the directory's tensors are kTuned
  kBaseOfMost,    // more than twice as many are kTuned as equal the donor's
};

// What is known of the donor as a whole.
struct Standing {
  Kinship kinship = Kinship::kUnknown;
  bool is_download = true;  // and not another FTW directory
  // The directory's checksums come from a download that had none of the Hub's hashes.
  bool had_no_hashes = false;
};

enum class Action {
  kKeep,        // it is right, or is the user's edit, and needs no warning
  kLeaveAlone,  // the donor's differs, and is not taken. The repair warns
  kRestore,     // its wrong bytes are replaced with the donor's
  kNoGoodCopy,  // the repair stops before any write: the donor has no good copy
  kRefuse,      // the repair stops before any write: the donor is another model or revision
};

struct Decision {
  Action action = Action::kKeep;
  Grounds grounds = Grounds::kSealed;  // of its checksum after the repair
  bool needs_backup = true;            // any of its bytes that are replaced are first saved
  bool is_on_trust = false;  // nothing shows the donor's copy to be right. The repair warns

  bool operator==(const Decision&) const = default;
};

Decision decide(const Facts& item, const Standing& donor);

}  // namespace checkpoint
