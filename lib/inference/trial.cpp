#include "inference/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "inference/model.h"

namespace checkpoint::inference {
namespace {

using Clock = std::chrono::steady_clock;

double per_second(std::size_t count, Clock::time_point since) {
  return static_cast<double>(count) / std::chrono::duration<double>(Clock::now() - since).count();
}

// Tells progress as the bytes of dense weights gone through, since the experts that will be
// needed are not known ahead.
class LayerMeter {
 public:
  LayerMeter(const Trial& trial, std::size_t steps, const Controls& controls)
      : controls_(controls),
        layer_bytes_(trial.store.dense_bytes() / trial.settings.layers.size()),
        progress_{"running the model", 0, steps * trial.settings.layers.size() * layer_bytes_} {
    tell();
  }

  void advance() {
    progress_.done_bytes += layer_bytes_;
    const bool is_due = Clock::now() - told_ >= std::chrono::milliseconds(100);
    if (is_due || progress_.done_bytes == progress_.total_bytes) tell();
  }

 private:
  void tell() {
    told_ = Clock::now();
    if (controls_.on_progress) controls_.on_progress(progress_);
  }

  const Controls& controls_;
  std::uint64_t layer_bytes_;
  Progress progress_;
  Clock::time_point told_;
};

double perplexity_of(Model& model, std::span<const std::uint32_t> text, std::size_t vocabulary) {
  const std::size_t predictions = text.size() - 1;
  const std::vector<float> logits = model.feed(text.first(predictions), Logits::kAll);
  double surprise = 0;
  for (std::size_t i = 0; i < predictions; ++i) {
    const std::span<const float> row = std::span(logits).subspan(i * vocabulary, vocabulary);
    const float best = std::ranges::max(row);
    double total = 0;
    for (const float logit : row) total += std::exp(logit - best);
    surprise += std::log(total) + best - row[text[i + 1]];
  }
  // Capped so that it stays a number, however wrong the model is.
  return std::exp(std::min(surprise / static_cast<double>(predictions), 700.0));
}

}  // namespace

TrialResult run_trial(const Trial& trial, kernels::Backend& backend, const Controls& controls) {
  const ModelSettings& settings = trial.settings;
  const std::size_t vocabulary = settings.vocabulary;
  Workbench bench(settings, trial.store, backend,
                  std::max(trial.text.size(), trial.prompt.size() + trial.max_tokens));
  Model model(bench, trial.table);

  const bool has_text = trial.text.size() > 1;
  // The last token need not go through the model unless its logits are wanted.
  const std::size_t fed_back =
      trial.keep_logits || trial.max_tokens == 0 ? trial.max_tokens : trial.max_tokens - 1;
  const std::size_t text_steps =
      has_text ? divide_up(trial.text.size() - 1, Model::kStepTokens) : 0;
  LayerMeter meter(
      trial, text_steps + divide_up(trial.prompt.size(), Model::kStepTokens) + fed_back, controls);
  model.on_layer([&] { meter.advance(); });

  TrialResult result;
  SmokeResult& smoke = result.smoke;
  // First, so that the rates below are not those of a cold disk.
  if (has_text) {
    smoke.perplexity = perplexity_of(model, trial.text, vocabulary);
    model.restart();
  }

  Clock::time_point start = Clock::now();
  std::vector<float> logits =
      model.feed(trial.prompt, trial.keep_logits ? Logits::kAll : Logits::kLast);
  smoke.prompt_tokens_per_second = per_second(trial.prompt.size(), start);

  start = Clock::now();
  for (std::size_t count = 0; count < trial.max_tokens; ++count) {
    const std::span<const float> last = std::span(logits).last(vocabulary);
    const auto token = static_cast<std::uint32_t>(std::ranges::max_element(last) - last.begin());
    smoke.generated_tokens.push_back(token);
    if (count == fed_back) break;
    const std::vector<float> next = model.feed({&token, 1}, Logits::kLast);
    if (!trial.keep_logits) logits.clear();
    logits.insert(logits.end(), next.begin(), next.end());
  }
  if (fed_back > 0) smoke.decode_tokens_per_second = per_second(fed_back, start);

  smoke.prompt_tokens = trial.prompt;
  smoke.device_name = backend.name();
  smoke.layers = settings.layers.size();
  smoke.experts_used = model.experts_used();
  smoke.experts_total = settings.experts ? settings.experts->count * smoke.layers : 0;
  smoke.table_rows_used = model.table_rows_used();
  smoke.vocabulary = vocabulary;
  if (trial.keep_logits) result.logits = std::move(logits);
  return result;
}

}  // namespace checkpoint::inference
