#include "inference/smoke.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "inference/answer_check.h"
#include "inference/devices.h"
#include "inference/logits_file.h"
#include "inference/tokenizer/tokenizer.h"
#include "inputs/directory/directory.h"
#include "inputs/table/find_table.h"
#include "model/unsupported.h"

namespace checkpoint::inference {
namespace {

constexpr std::size_t kMostTokens = 32'768;
constexpr unsigned kMostThreads = 1024;

// The text whose perplexity is measured. Any trained model finds it easy. It is short because each
// token may make a large model read more experts from disk.
constexpr std::string_view kPlainEnglish =
    "The sun rises in the east and sets in the west. There are seven days in a week and twelve "
    "months in a year.";
constexpr std::size_t kMostTextTokens = 32;

[[noreturn]] void fail_usage(std::string message, std::string fix) {
  fail(code::kUsageInvalid, {.message = std::move(message), .fix = std::move(fix)});
}

// True for a failure that means that we cannot run this model, and not that it is damaged.
bool only_prevents_running(const Failure& failure) {
  return failure.code().cause == Cause::kUnsupported || failure.is(code::kTokenizerMissing);
}

// Returns nothing if the tokenizer is absent or unsupported. A damaged one still throws.
std::optional<Tokenizer> load_tokenizer_if_usable(ReadOnlyFileSystem& fs, const Path& folder) {
  try {
    return Tokenizer::load(fs, folder);
  } catch (const Failure& failure) {
    if (!only_prevents_running(failure)) throw;
    return std::nullopt;
  }
}

std::vector<std::uint32_t> encode_for_model(const Tokenizer& tokenizer, std::string_view text,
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
  if (prompt.empty()) fail_usage("the prompt has no tokens", "give --prompt some text");
  if (std::ranges::max(prompt) >= vocabulary) {
    fail_usage(fmt::format("--tokens: there is no token {}", std::ranges::max(prompt)),
               fmt::format("use ids from 0 to {}", vocabulary - 1));
  }
  if (prompt.size() + options.max_tokens > kMostTokens) {
    fail_usage(fmt::format("the prompt and --max-tokens come to {} tokens",
                           with_commas(prompt.size() + options.max_tokens)),
               fmt::format("stay within {}", with_commas(kMostTokens)));
  }
  if (options.threads > kMostThreads) {
    fail_usage(fmt::format("--threads: {} is too many", options.threads),
               fmt::format("use at most {}", kMostThreads));
  }
}

// Returns the text of the tokens after the prompt. They are decoded together with the prompt,
// because some tokenizers drop a space at the start of what they decode.
std::string continuation_of(const Tokenizer& tokenizer, std::span<const std::uint32_t> sequence,
                            std::size_t prompt_tokens) {
  const std::string prompt = tokenizer.decode(sequence.first(prompt_tokens));
  const std::string whole = tokenizer.decode(sequence);
  return whole.starts_with(prompt) ? whole.substr(prompt.size())
                                   : tokenizer.decode(sequence.subspan(prompt_tokens));
}

// Throws unless the inference can run this model.
const Architecture& runnable_architecture(const Directory& directory) {
  const Schema& schema = directory.schema.value();
  if (!schema.architecture) {
    fail_no_forward_pass(directory.config->root, fmt::format("the {} family", schema.family));
  }
  if (const auto& fault = schema.architecture->inference_fault) throw Failure(*fault);
  return *schema.architecture;
}

SmokeResult infer(FileSystem& fs, const Directory& directory, const SmokeOptions& options,
                  const Controls& controls) {
  const auto start = std::chrono::steady_clock::now();
  const Path& folder = directory.folder();
  const Architecture& architecture = runnable_architecture(directory);
  const bool needs_tokenizer = options.tokens.empty() || !options.expect.empty();
  const std::optional<Tokenizer> tokenizer = needs_tokenizer
                                                 ? Tokenizer::load(*directory.fs, folder)
                                                 : load_tokenizer_if_usable(*directory.fs, folder);
  const WeightStore store(*directory.fs, folder, directory.index.value(), *directory.schema);
  RunRequest request{.architecture = architecture,
                     .store = store,
                     .prompt = options.tokens,
                     .max_tokens = options.max_tokens,
                     .keep_logits = !options.logits_path.empty()};
  if (tokenizer) {
    if (request.prompt.empty())
      request.prompt = encode_for_model(*tokenizer, options.prompt, architecture.vocabulary);
    request.text = encode_for_model(*tokenizer, kPlainEnglish, architecture.vocabulary);
    request.text.resize(std::min(request.text.size(), kMostTextTokens));
  }
  check_input(request.prompt, options, architecture.vocabulary);
  if (request.keep_logits) check_logits_path(fs, options.logits_path);
  std::optional<RowReader> table;
  if (const Census* ple = directory.ple())
    request.table = &table.emplace(map_rows(directory.catalog, *ple, TableHome::kFtw));

  auto [result, logits] = run_on_device(request, options, controls);
  std::vector<std::uint32_t> sequence = request.prompt;
  sequence.insert(sequence.end(), result.generated_tokens.begin(), result.generated_tokens.end());
  if (tokenizer) result.continuation = continuation_of(*tokenizer, sequence, request.prompt.size());
  if (request.keep_logits) write_logits(fs, options.logits_path, sequence, logits);
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace
}  // namespace checkpoint::inference

namespace checkpoint {

std::optional<SmokeResult> run_smoke(FileSystem& fs, const Directory& directory,
                                     const SmokeOptions& options, const Controls& controls,
                                     Report& report) {
  std::optional<SmokeResult> result;
  std::string skip_reason;
  const bool is_clean = attempt(report, [&] {
    try {
      result = inference::infer(fs, directory, options, controls);
      inference::judge_inference(*result, options.expect, directory.remedies.compare(), report);
    } catch (const Failure& failure) {
      if (!inference::only_prevents_running(failure)) throw;
      skip_reason = failure.what();
    }
  });
  // An error that is not damage, such as a missing GPU, makes the check skipped instead of failed.
  if (!is_clean && !result && report.findings.back().status != Status::kDamaged) {
    skip_reason = report.findings.back().message;
  }
  if (skip_reason.empty()) {
    report.checks.push_back({"smoke", is_clean ? CheckStatus::kPassed : CheckStatus::kFailed});
  } else {
    skip_check(report, "smoke", skip_reason);
  }
  return result;
}

}  // namespace checkpoint
