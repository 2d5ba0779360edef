#include "checks/evidence.h"

#include <algorithm>

namespace checkpoint {

bool Evidence::has_changed_files() const {
  return std::ranges::any_of(small_files,
                             [](const auto& file) { return file.second.has_changed(); });
}

VerifiedBytes verified_bytes(const Evidence& evidence) {
  if (!evidence.weights.are_proven()) return VerifiedBytes::kNone;
  const bool rests_on_trust =
      evidence.grounds == Grounds::kSealed && evidence.weights.source != Match::kSame;
  const bool are_all_proven = std::ranges::all_of(evidence.small_files, [](const auto& file) {
    return !file.second.has_changed() && file.second.matches.are_proven();
  });
  if (are_all_proven) return rests_on_trust ? VerifiedBytes::kSealed : VerifiedBytes::kAll;
  return rests_on_trust ? VerifiedBytes::kNone : VerifiedBytes::kWeights;
}

ModelRun model_run(const std::optional<SmokeResult>& smoke, const std::optional<ChatResult>& chat,
                   bool was_tried) {
  if (!smoke) return was_tried ? ModelRun::kFailed : ModelRun::kNotRun;
  const bool chats = chat && chat->has_answered();
  const ModelRun run = smoke->judgement;
  return chats && (run == ModelRun::kNotJudged || run == ModelRun::kSensible) ? ModelRun::kChats
                                                                              : run;
}

}  // namespace checkpoint
