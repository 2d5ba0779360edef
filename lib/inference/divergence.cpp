#include "inference/divergence.h"

#include <algorithm>
#include <cmath>

#include "inference/devices.h"
#include "inference/loaded_model.h"
#include "inference/plain_text.h"
#include "inference/source_matrices.h"

namespace checkpoint {
namespace {

double log_sum_exp(std::span<const float> logits) {
  const double best = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - best);
  return best + std::log(total);
}

}  // namespace

Divergence divergence_of(std::span<const float> first, std::span<const float> second,
                         std::size_t vocabulary) {
  Divergence sum;
  const std::size_t tokens = first.size() / vocabulary;
  for (std::size_t token = 0; token < tokens; ++token) {
    const std::span<const float> p = first.subspan(token * vocabulary, vocabulary);
    const std::span<const float> q = second.subspan(token * vocabulary, vocabulary);
    const double p_total = log_sum_exp(p);
    const double q_total = log_sum_exp(q);
    for (std::size_t i = 0; i < vocabulary; ++i)
      sum.kullback_leibler += std::exp(p[i] - p_total) * ((p[i] - p_total) - (q[i] - q_total));
    if (std::ranges::max_element(p) - p.begin() == std::ranges::max_element(q) - q.begin())
      ++sum.same_top_token;
  }
  const auto count = static_cast<double>(tokens);
  return {std::max(0.0, sum.kullback_leibler / count), sum.same_top_token / count, tokens};
}

namespace {

std::vector<std::uint32_t> tokens_of(const Directory& directory, std::string_view text,
                                     std::size_t most) {
  std::vector<std::uint32_t> tokens =
      Tokenizer::load(*directory.fs, directory.folder()).encode(text);
  tokens.resize(std::min(tokens.size(), most));
  return tokens;
}

Divergence compare_models(inference::LoadedModel& one, inference::LoadedModel& other,
                          const std::vector<std::uint32_t>& tokens, const SmokeOptions& options,
                          const Context& context) {
  if (one.vocabulary() != other.vocabulary() || tokens.empty() ||
      std::ranges::max(tokens) >= one.vocabulary())
    fail(code::kUnsupportedModel, {.message = "the vocabularies do not agree"});
  const auto logits_of = [&](inference::LoadedModel& model) {
    inference::RunRequest request = model.request();
    request.prompt = tokens;
    request.keep_logits = true;
    return inference::run_on_device(request, options, context).logits;
  };
  const std::vector<float> reference = logits_of(one);
  return divergence_of(reference, logits_of(other), one.vocabulary());
}

}  // namespace

Divergence measure_divergence(const Directory& first, const Directory& second,
                              const SmokeOptions& options, const Context& context) {
  inference::LoadedModel one(first);
  inference::LoadedModel other(second);
  const std::vector<std::uint32_t> tokens =
      options.tokens.empty()
          ? tokens_of(first, inference::kPlainEnglish, inference::kMostTextTokens)
          : options.tokens;
  return compare_models(one, other, tokens, options, context);
}

Divergence measure_rounding(const Directory& directory, const Download& download,
                            const SmokeOptions& options, const Context& context) {
  inference::LoadedModel rounded(directory);
  inference::LoadedModel unrounded(directory);
  const inference::SourceMatrices matrices(download, unrounded.store());
  return compare_models(unrounded, rounded,
                        tokens_of(directory, inference::kVariedText, inference::kMostVariedTokens),
                        options, context);
}

}  // namespace checkpoint
