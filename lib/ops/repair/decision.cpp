#include "ops/repair/decision.h"

#include <algorithm>

namespace checkpoint {

Decision decide(const Facts& item, const Standing& donor) {
  using enum Action;
  using enum Found;
  using enum Grounds;
  const bool is_tuned = item.found == kTuned;
  const bool is_lost = item.found == kLost || item.is_partly_lost;
  const bool is_wrong =
      is_lost || is_tuned || item.found == kFewBytesDiffer || item.found == kNoise;
  const Action mend = is_wrong ? kRestore : kKeep;
  const Grounds old_grounds = item.recorded.value_or(kSealed);
  // Bytes that equal the donor's are as good as a conversion from it would be.
  const bool is_second_copy = donor.is_download && item.offer != Offer::kSameFile;
  const Grounds donors_grounds = item.vouched.value_or(is_second_copy ? kDownload : kSealed);
  // An earlier repair copied these bytes without proof, so matching the donor proves nothing. They
  // stay unproven unless the Hub's hashes now confirm them, and that repair had none.
  const bool is_still_unproven =
      item.was_taken_on_trust && !(item.vouched == kHub && donor.had_no_hashes);

  // 1. Without a copy, nothing can change.
  if (item.offer == Offer::kNothing || (item.offer == Offer::kSameFile && is_lost))
    return {is_wrong ? kNoGoodCopy : kKeep, old_grounds,
            /*needs_backup=*/item.checksum != Checksum::kAgrees};

  // 2. A checksum settles whether the donor's copy is the right one.
  if (item.checksum == Checksum::kDisagrees) return {kRefuse};
  if (item.checksum == Checksum::kAgrees) {
    const bool may_rise = item.is_compared && !is_still_unproven;
    return {mend, may_rise ? std::max(old_grounds, donors_grounds) : old_grounds,
            /*needs_backup=*/is_tuned && old_grounds == kSealed};
  }

  // 3. With no such proof, edited files and tuned tensors stay, and no NaN replaces a number.
  if (item.found == kEdited || item.found == kPassesChecksum)
    return {kKeep, item.recorded.value_or(donors_grounds)};
  if (item.offer == Offer::kNotFinite) return {is_lost ? kNoGoodCopy : kLeaveAlone, kSealed};
  // A scale or a norm can be close by chance, or far though it was tuned. So it counts as tuned if
  // other tensors are, unless it is plainly lost.
  const bool is_own_work = item.is_auxiliary
                               ? donor.kinship == Kinship::kBaseOfSome && (is_tuned || !is_lost)
                               : is_tuned;
  if (is_wrong && !item.is_small_file && (is_own_work || donor.kinship == Kinship::kBaseOfMost))
    return {is_lost ? kRefuse : kLeaveAlone, kSealed};

  // 4. All that remains is as the donor has it. The question is whether that can be believed.
  if (item.offer == Offer::kZeros) return {mend, kDownload};
  const bool is_this_model = donor.kinship == Kinship::kSameRevision ||
                             (donor.kinship == Kinship::kSameModel && item.found != kNoise);
  const bool is_new_version =
      item.offer == Offer::kNewFile || (item.is_small_file && item.checksum == Checksum::kGivesWay);
  const bool is_confirmed = is_wrong ? item.vouched && is_this_model && !is_new_version
                                     : item.vouched || item.offer != Offer::kSameFile;
  if (is_confirmed && !is_still_unproven) return {mend, donors_grounds};
  return {.action = mend, .grounds = kSealed, .is_on_trust = true};
}

}  // namespace checkpoint
