#include "model/architecture.h"

namespace checkpoint {

std::uint64_t Linear::rows() const {
  std::uint64_t total = 0;
  for (const LinearPart& part : parts) total += part.rows;
  return total;
}

std::uint64_t Architecture::routed_expert_count() const {
  std::uint64_t total = 0;
  for (const Layer& layer : layers) {
    if (const auto* mixture = std::get_if<MixtureOfExperts>(&layer.feed_forward)) {
      total += mixture->experts.count;
    }
  }
  return total;
}

}  // namespace checkpoint
