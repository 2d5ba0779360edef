#include "inference/smoke.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "inference/answer_check.h"
#include "inference/devices.h"
#include "inference/logits_file.h"
#include "inference/tokenizer/tokenizer.h"
#include "inputs/table/find_table.h"

namespace checkpoint {
namespace {

using namespace inference;

constexpr const char* kCheck = "smoke";
constexpr std::size_t kMostTokens = 32'768;
constexpr unsigned kMostThreads = 1024;

// Easy for any trained model, and short, since each token may call for further experts.
constexpr std::string_view kPlainEnglish =
    "The sun rises in the east and sets in the west. There are seven days in a week and twelve "
    "months in a year.";
constexpr std::size_t kMostTextTokens = 32;

[[noreturn]] void misuse(std::string message, std::string fix) {
  fail(code::kUsageInvalid, {.message = std::move(message), .fix = std::move(fix)});
}

// Whether the failure is only that we cannot run this model, which says nothing against it.
bool is_beyond_us(const Failure& failure) {
  return failure.code().cause == Cause::kUnsupported || failure.is(code::kTokenizerMissing);
}

std::optional<Tokenizer> load_tokenizer(FileSystem& fs, const Path& folder, bool needed) {
  try {
    return Tokenizer::load(fs, folder);
  } catch (const Failure& failure) {
    if (needed || !is_beyond_us(failure)) throw;
    return std::nullopt;
  }
}

std::vector<std::uint32_t> encode(const Tokenizer& tokenizer, std::string_view text,
                                  std::size_t vocabulary) {
  std::vector<std::uint32_t> tokens = tokenizer.encode(text);
  if (tokens.empty() || std::ranges::max(tokens) < vocabulary) return tokens;
  fail(code::kSmokeForeignTokenizer,
       {.message = fmt::format("tokenizer.json gives token {}, but the model has only {}",
                               std::ranges::max(tokens), with_commas(vocabulary)),
        .files = {"tokenizer.json"},
        .fix = "copy the tokenizer from this model's own download"});
}

void check_input(std::span<const std::uint32_t> prompt, const SmokeOptions& options,
                 std::size_t vocabulary) {
  if (prompt.empty()) misuse("the prompt has no tokens", "give --prompt some text");
  if (std::ranges::max(prompt) >= vocabulary) {
    misuse(fmt::format("--tokens: there is no token {}", std::ranges::max(prompt)),
           fmt::format("use ids from 0 to {}", vocabulary - 1));
  }
  if (prompt.size() + options.max_tokens > kMostTokens) {
    misuse(fmt::format("the prompt and --max-tokens come to {} tokens",
                       with_commas(prompt.size() + options.max_tokens)),
           fmt::format("stay within {}", with_commas(kMostTokens)));
  }
  if (options.threads > kMostThreads) {
    misuse(fmt::format("--threads: {} is too many", options.threads),
           fmt::format("use at most {}", kMostThreads));
  }
}

// Decoded with the prompt, because some tokenizers drop the space at the start of a text.
std::string continuation_of(const Tokenizer& tokenizer, std::span<const std::uint32_t> sequence,
                            std::size_t prompt_tokens) {
  const std::string prompt = tokenizer.decode(sequence.first(prompt_tokens));
  const std::string whole = tokenizer.decode(sequence);
  return whole.starts_with(prompt) ? whole.substr(prompt.size())
                                   : tokenizer.decode(sequence.subspan(prompt_tokens));
}

SmokeResult infer(FileSystem& fs, const Path& folder, const SmokeOptions& options,
                  const Controls& controls) {
  const auto start = std::chrono::steady_clock::now();
  const ModelSettings settings = read_settings(read_config(fs, folder));
  const std::optional<Tokenizer> tokenizer =
      load_tokenizer(fs, folder, options.tokens.empty() || !options.expect.empty());
  const WeightStore store(fs, folder);
  Trial trial{.settings = settings,
              .store = store,
              .prompt = options.tokens,
              .max_tokens = options.max_tokens,
              .keep_logits = !options.logits_path.empty()};
  if (tokenizer) {
    if (trial.prompt.empty())
      trial.prompt = encode(*tokenizer, options.prompt, settings.vocabulary);
    trial.text = encode(*tokenizer, kPlainEnglish, settings.vocabulary);
    trial.text.resize(std::min(trial.text.size(), kMostTextTokens));
  }
  check_input(trial.prompt, options, settings.vocabulary);
  if (trial.keep_logits) check_logits_path(fs, options.logits_path);
  std::optional<RowReader> table;
  Report table_report;
  if (settings.ngrams)
    trial.table = &table.emplace(find_table(classify_resolved(fs, folder), table_report).value());

  auto [result, logits] = run_on_device(trial, options, controls);
  std::vector<std::uint32_t> sequence = trial.prompt;
  sequence.insert(sequence.end(), result.generated_tokens.begin(), result.generated_tokens.end());
  if (tokenizer) result.continuation = continuation_of(*tokenizer, sequence, trial.prompt.size());
  if (trial.keep_logits) write_logits(fs, options.logits_path, sequence, logits);
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace

std::optional<SmokeResult> run_smoke(FileSystem& fs, const Path& folder,
                                     const SmokeOptions& options, const std::string& compare_fix,
                                     const Controls& controls, Report& report) {
  std::optional<SmokeResult> result;
  std::string obstacle;
  const bool is_clean = attempt(report, [&] {
    try {
      result = infer(fs, folder, options, controls);
      judge_inference(*result, options.expect, compare_fix, report);
    } catch (const Failure& failure) {
      if (!is_beyond_us(failure)) throw;
      obstacle = failure.what();
    }
  });
  // Only damage fails the check. After any other error it has not been made.
  if (!is_clean && !result && report.findings.back().status != Status::kDamaged) {
    obstacle = report.findings.back().message;
  }
  if (obstacle.empty()) {
    report.checks.push_back({kCheck, is_clean ? CheckStatus::kPassed : CheckStatus::kFailed});
  } else {
    skip_check(report, kCheck, obstacle);
  }
  return result;
}

}  // namespace checkpoint
