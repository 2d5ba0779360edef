// The rule of a repair, as a table. Each row is a case of docs/repair.md.
#include "ops/repair/decision.h"

#include <string>

#include "support/catch.h"

namespace checkpoint::test {
namespace {

std::string outcome_of(const Facts& item, Kinship kinship, bool is_download, bool had_no_hashes) {
  constexpr const char* kActions[] = {"keep", "leave alone", "restore", "lack", "refuse"};
  constexpr const char* kGrounds[] = {"sealed", "download", "hub"};
  const Decision decision = decide(item, {kinship, is_download, had_no_hashes});
  std::string text = kActions[static_cast<int>(decision.action)];
  if (decision.action == Action::kNoGoodCopy || decision.action == Action::kRefuse) return text;
  text += std::string(", ") + kGrounds[static_cast<int>(decision.grounds)];
  if (decision.action == Action::kRestore && decision.needs_backup) text += ", saved";
  return decision.is_on_trust ? text + ", on trust" : text;
}

struct DecisionRow {
  const char* name;
  Facts item;
  Kinship kinship;
  const char* outcome;
  bool is_download = true;
  bool had_no_hashes = false;
};

}  // namespace

TEST_CASE("what a repair does with one item") {
  using enum Checksum;
  using enum Found;
  using enum Grounds;
  using enum Kinship;
  using enum Offer;
  const DecisionRow rows[] = {
      {"intact",
       {.found = kPassesChecksum, .checksum = kAgrees, .recorded = kHub},
       kSameModel,
       "keep, hub"},
      {"damage that a checksum proves",
       {.found = kLost, .checksum = kAgrees, .recorded = kHub},
       kUnknown,
       "restore, hub"},
      {"tuned since its conversion",
       {.found = kTuned, .checksum = kAgrees, .recorded = kDownload},
       kSameModel,
       "restore, download"},
      {"tuned since it was sealed",
       {.found = kTuned, .checksum = kAgrees, .recorded = kSealed, .is_compared = true},
       kSameModel,
       "restore, download, saved"},
      {"the donor fails the checksum",
       {.found = kLost, .checksum = kDisagrees, .recorded = kHub},
       kSameRevision,
       "refuse"},

      {"lost, and not in the donor", {.found = kLost, .offer = kNothing}, kSameModel, "lack"},
      {"not in the donor", {.found = kUnchecked, .offer = kNothing}, kSameModel, "keep, sealed"},
      {"damaged in a file that both share",
       {.found = kLost, .offer = kSameFile, .checksum = kDisagrees},
       kSameModel,
       "lack"},
      {"shared", {.offer = kSameFile}, kSameModel, "keep, sealed, on trust"},
      {"shared, and meets its hash",
       {.offer = kSameFile, .vouched = kHub},
       kSameModel,
       "keep, hub"},

      {"equals a download", {}, kSameModel, "keep, download"},
      {"equals a directory without checksums", {}, kSameModel, "keep, sealed", false},
      {"a flipped bit",
       {.found = kFewBytesDiffer, .vouched = kHub},
       kSameModel,
       "restore, hub, saved"},
      {"a flipped bit, and no hashes",
       {.found = kFewBytesDiffer},
       kSameRevision,
       "restore, sealed, saved, on trust"},
      {"lost, with nothing left to compare",
       {.found = kLost, .vouched = kHub},
       kUnknown,
       "restore, sealed, saved, on trust"},
      {"noise", {.found = kNoise, .vouched = kHub}, kSameModel, "restore, sealed, saved, on trust"},
      {"noise, and the same commit",
       {.found = kNoise, .vouched = kHub},
       kSameRevision,
       "restore, hub, saved"},
      {"wrong when it was sealed",
       {.found = kFewBytesDiffer, .checksum = kGivesWay, .recorded = kSealed, .vouched = kHub},
       kSameModel,
       "restore, hub, saved"},
      {"lost zeros", {.found = kLost, .offer = kZeros}, kUnknown, "restore, download, saved"},
      {"a NaN in the donor",
       {.found = kFewBytesDiffer, .offer = kNotFinite, .vouched = kHub},
       kSameRevision,
       "leave alone, sealed"},
      {"a NaN in the donor, and a hole here",
       {.found = kLost, .offer = kNotFinite},
       kSameModel,
       "lack"},

      {"tuned", {.found = kTuned, .vouched = kHub}, kBaseOfSome, "leave alone, sealed"},
      {"tuned, and sealed so",
       {.found = kTuned, .checksum = kGivesWay, .recorded = kSealed},
       kBaseOfSome,
       "leave alone, sealed"},
      {"tuned, and cut short", {.found = kTuned, .is_partly_lost = true}, kBaseOfSome, "refuse"},
      {"a scale of a fine-tune",
       {.is_auxiliary = true, .found = kFewBytesDiffer},
       kBaseOfSome,
       "leave alone, sealed"},
      {"a scale that is close by chance",
       {.is_auxiliary = true, .found = kTuned},
       kUnknown,
       "restore, sealed, saved, on trust"},
      {"a flipped bit in a fine-tune",
       {.found = kFewBytesDiffer, .vouched = kHub},
       kBaseOfSome,
       "restore, sealed, saved, on trust"},
      {"lost from a partial fine-tune",
       {.found = kLost, .vouched = kHub},
       kBaseOfSome,
       "restore, sealed, saved, on trust"},
      {"lost from a full fine-tune", {.found = kLost, .vouched = kHub}, kBaseOfMost, "refuse"},
      {"far from the base in a full fine-tune",
       {.found = kNoise},
       kBaseOfMost,
       "leave alone, sealed"},
      {"the tokenizer of a full fine-tune",
       {.is_small_file = true, .found = kLost, .vouched = kHub},
       kBaseOfMost,
       "restore, sealed, saved, on trust"},

      {"an edited file",
       {.is_small_file = true, .found = kEdited, .checksum = kAgrees, .recorded = kDownload},
       kSameModel,
       "keep, download"},
      {"an accepted file",
       {.is_small_file = true,
        .found = kPassesChecksum,
        .checksum = kGivesWay,
        .recorded = kDownload},
       kSameModel,
       "keep, download"},
      {"a file that it never had",
       {.is_small_file = true, .found = kLost, .offer = kNewFile, .vouched = kHub},
       kSameRevision,
       "restore, sealed, saved, on trust"},

      {"a seal that a download confirms",
       {.found = kPassesChecksum, .checksum = kAgrees, .recorded = kSealed, .is_compared = true},
       kSameModel,
       "keep, download"},
      {"a better source, all compared",
       {.found = kPassesChecksum,
        .checksum = kAgrees,
        .recorded = kDownload,
        .is_compared = true,
        .vouched = kHub},
       kSameModel,
       "keep, hub"},
      {"a better source, not compared",
       {.found = kPassesChecksum, .checksum = kAgrees, .recorded = kDownload, .vouched = kHub},
       kSameModel,
       "keep, download"},
      {"a worse source",
       {.found = kPassesChecksum, .checksum = kAgrees, .recorded = kHub, .is_compared = true},
       kSameModel,
       "keep, hub"},
      {"trusted by a run that was stopped",
       {.vouched = kHub, .was_taken_on_trust = true},
       kSameModel,
       "keep, sealed, on trust"},
      {"trusted, and the same source again",
       {.found = kPassesChecksum,
        .checksum = kAgrees,
        .recorded = kSealed,
        .is_compared = true,
        .vouched = kHub,
        .was_taken_on_trust = true},
       kSameModel,
       "keep, sealed"},
      {"trusted, and now with hashes",
       {.found = kPassesChecksum,
        .checksum = kAgrees,
        .recorded = kSealed,
        .is_compared = true,
        .vouched = kHub,
        .was_taken_on_trust = true},
       kSameModel,
       "keep, hub",
       true,
       true},
  };
  for (const DecisionRow& row : rows) {
    CAPTURE(row.name);
    CHECK(outcome_of(row.item, row.kinship, row.is_download, row.had_no_hashes) == row.outcome);
  }
}

}  // namespace checkpoint::test
