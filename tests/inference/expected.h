// What transformers computed for the fixtures, and running our model to compare with it.
#pragma once

#include "base/json.h"
#include "inference/smoke.h"
#include "inference/trial.h"
#include "support/folders.h"

namespace checkpoint::test {

// In standard deviations of the logits. Rounding in float32 comes to about a fiftieth of it.
inline constexpr double kLogitTolerance = 0.001;

const Json& expected_cases();
std::vector<std::uint32_t> expected_tokens();
// In standard deviations, over as many positions as `logits` has of the expected ones.
double distance_from(const Json& expected, std::span<const float> logits, std::size_t vocabulary);

// Generates the fixture with this patch, and converts it. Returns the FTW directory.
Path convert_fixture(const std::string& name, const std::string& patch, const TempDir& work,
                     std::uint64_t shard_bytes = std::uint64_t{1} << 30);

// A directory opened for trials, which keep their logits and have the expected tokens as prompt.
struct Subject {
  explicit Subject(const Path& folder, FileSystem& fs = real_file_system());
  inference::TrialResult run_on_cpu();

  inference::ModelSettings settings;
  inference::WeightStore store;
  std::optional<RowReader> table;
  inference::Trial trial;
};

struct Smoked {
  Report report;
  std::optional<SmokeResult> result;
};

Smoked smoke(const Path& folder, const SmokeOptions& options = {}, const Controls& controls = {});

}  // namespace checkpoint::test
