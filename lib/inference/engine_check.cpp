#include "inference/engine_check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <variant>

#include "base/findings.h"
#include "base/text.h"
#include "inference/blocks/rope.h"
#include "inference/plain_text.h"
#include "inference/tokenizer/tokenizer.h"
#include "model/architecture.h"

namespace checkpoint::inference {
namespace {

constexpr const char* kEngineScript =
#include <ask_engine.inc>
    ;

// What a RoPE does at position 1, which shows its width, each frequency and the amplitude.
struct RopeSample {
  std::vector<float> angles;  // as `rope_angles` gives them
  bool pairs_neighbours = false;

  // The engine computes in float32.
  bool operator==(const RopeSample& other) const {
    const auto is_close = [](float a, float b) {
      return std::abs(a - b) <= 1e-4F * std::max(std::abs(a), std::abs(b));
    };
    return pairs_neighbours == other.pairs_neighbours &&
           std::ranges::equal(angles, other.angles, is_close);
  }

  [[nodiscard]] std::string text() const {
    const std::size_t pairs = angles.size() / 2;
    if (pairs == 0) return "no values";
    return fmt::format(
        "{} values, {}, the last pair by {:.4g} radians a token, with amplitude {:.4g}",
        angles.size(), pairs_neighbours ? "paired with their neighbours" : "in two halves",
        std::atan2(angles.back(), angles[pairs - 1]), std::hypot(angles[0], angles[pairs]));
  }
};

void add_once(std::vector<RopeSample>& samples, RopeSample sample) {
  if (std::ranges::count(samples, sample) == 0) samples.push_back(std::move(sample));
}

// DeepSeek's attention is left out, since the engine builds its tables only on the GPU.
std::vector<RopeSample> rope_samples(const Architecture& architecture) {
  std::vector<RopeSample> samples;
  const auto note = [&](const Rope& rope) {
    if (rope.width > 0)
      add_once(samples, {rope_angles(rope, {.first = 1, .count = 1}), rope.pairs_neighbours});
  };
  for (const Layer& layer : architecture.layers) {
    if (const auto* attention = std::get_if<Attention>(&layer.mixer)) note(attention->rope);
    if (const auto* latent = std::get_if<LatentAttention>(&layer.mixer)) {
      note(latent->rope);
      if (latent->indexer) note(latent->indexer->queries.rope);
    }
  }
  return samples;
}

std::vector<RopeSample> rope_samples(const Json& ropes) {
  std::vector<RopeSample> samples;
  for (const Json& rope : ropes.elements()) {
    RopeSample sample{.pairs_neighbours = rope["pairs_neighbours"].truthy()};
    for (const Json& value : rope["angles"].elements())
      sample.angles.push_back(static_cast<float>(value.number()));
    add_once(samples, std::move(sample));
  }
  return samples;
}

// Turns the script's reply into findings.
class ReplyJudge {
 public:
  ReplyJudge(const ModelFolder& model, const Json& reply, Report& report)
      : model_(model),
        reply_(reply),
        report_(report),
        engine_("FreeToken " + reply["version"].text()) {}

  // Returns what was covered.
  std::string run(bool is_ftw) {
    report_refusals();
    check_stop_tokens();
    std::vector<std::string> compared;
    std::vector<std::string> left;
    (is_ftw ? compared : left).emplace_back("tensors");
    (compare_tokens() ? compared : left).emplace_back("token ids");
    (compare_ropes() ? compared : left).emplace_back("RoPE");
    std::string covered = engine_ + " builds the model";
    if (!compared.empty()) covered += "; compared: " + joined(compared);
    if (!left.empty()) covered += "; not compared: " + joined(left);
    return covered;
  }

 private:
  void report_refusals() {
    for (const Json& refusal : reply_["refusals"].elements()) {
      std::vector<std::string> faults = refusal["faults"].texts();
      if (const std::size_t count = faults.size(); count > kShortList + 1) {
        faults.resize(kShortList);
        faults.push_back(fmt::format("and {} more", with_commas(count - kShortList)));
      }
      add(report_, code::kEngineRefuses,
          {.message = fmt::format("{} refuses the {} of {}", engine_, refusal["part"].text(),
                                  model_.folder()),
           .details = std::move(faults),
           .fix = "copy or convert the model's own release again; if that is refused too, it needs "
                  "another version of FreeToken"});
    }
  }

  // Unused stop tokens are common, so one that the model can give is enough.
  void check_stop_tokens() {
    if (!reply_["stop_tokens"] || !reply_["vocabulary"]) return;
    const std::vector<std::uint32_t> tokens = token_list(reply_["stop_tokens"]);
    const std::uint64_t vocabulary = reply_["vocabulary"].integer();
    if (!tokens.empty() && std::ranges::min(tokens) < vocabulary) return;
    add(report_, code::kChatBadStopToken,
        {.message = fmt::format("{} would never stop an answer of {}", engine_, model_.folder()),
         .details = {fmt::format("It stops at the tokens [{}], and the model has {} tokens.",
                                 fmt::join(tokens, ", "), with_commas(vocabulary))},
         .fix = "copy tokenizer_config.json and generation_config.json from the model's own "
                "release"});
  }

  // transformers may rebuild the tokenizer from the class that tokenizer_config.json names, and
  // then keeps little more than the vocabulary of tokenizer.json.
  bool compare_tokens() {
    std::optional<Tokenizer> tokenizer;
    if (!reply_["tokens"] ||
        input_fault([&] { tokenizer = Tokenizer::load(*model_.fs, model_.folder()); }))
      return false;
    const std::vector<std::uint32_t> theirs = token_list(reply_["tokens"]);
    const std::vector<std::uint32_t> ours = tokenizer->encode(kVariedText);
    const std::string expected(trimmed(tokenizer->decode(ours)));
    std::vector<std::string> details;
    const auto compare_text = [&](std::string_view verb, std::string_view text) {
      if (text == expected) return;
      const auto same =
          static_cast<std::size_t>(std::ranges::mismatch(text, expected).in1 - text.begin());
      const std::size_t from = same - std::min<std::size_t>(same, 10);
      details.push_back(fmt::format(R"(It {} "{}" for "{}".)", verb, text.substr(from, 40),
                                    expected.substr(from, 40)));
    };
    compare_text("reads", trimmed(tokenizer->decode(theirs)));
    compare_text("writes", trimmed(reply_["text"].text()));
    const bool is_same_text = details.empty();
    // Only ours have the special tokens around them.
    if (is_same_text && ours.size() == theirs.size() + tokenizer->encode("").size() &&
        (!theirs.empty() &&
         std::search(ours.begin(), ours.end(), theirs.begin(), theirs.end()) != ours.end()))
      return true;
    if (is_same_text) details.emplace_back("It keeps a test text, but cuts it into other tokens.");
    Finding& finding = add(
        report_, code::kEngineOtherTokens,
        {.message = fmt::format("{} does not tokenize as tokenizer.json of {} says", engine_,
                                model_.folder()),
         .details = std::move(details),
         .fix = "set tokenizer_class in tokenizer_config.json to PreTrainedTokenizerFast, which "
                "takes tokenizer.json as it is"});
    if (is_same_text) finding.severity = Severity::kWarning;
    return true;
  }

  bool compare_ropes() {
    if (!reply_["ropes"] || !model_.schema || model_.schema->architecture->inference_fault)
      return false;
    const std::vector<RopeSample> ours = rope_samples(*model_.schema->architecture);
    const std::vector<RopeSample> theirs = rope_samples(reply_["ropes"]);
    if (ours.empty() || theirs.empty()) return false;
    std::vector<std::string> details;
    for (const RopeSample& rope : theirs) {
      if (std::ranges::count(ours, rope) == 0)
        details.push_back(fmt::format("It rotates {}.", rope.text()));
    }
    for (const RopeSample& rope : ours) {
      if (std::ranges::count(theirs, rope) == 0)
        details.push_back(fmt::format("These tools rotate {}.", rope.text()));
    }
    if (details.empty()) return true;
    add(report_, code::kEngineOtherRope,
        {.message = fmt::format("{} reads the RoPE settings of {} otherwise than these tools, so "
                                "it may answer otherwise than their inference",
                                engine_, model_.folder()),
         .details = std::move(details),
         .fix = "compare rope_theta, rope_scaling and rope_parameters in config.json with the "
                "model's own release"});
    return true;
  }

  const ModelFolder& model_;
  const Json& reply_;
  Report& report_;
  std::string engine_;
};

std::string unchecked_parts(const Json& reply) {
  std::vector<std::string> parts;
  for (const Json& part : reply["unchecked"].elements())
    parts.push_back(fmt::format("the {}: {}", part["part"].text(), part["reason"].text()));
  return joined(parts, "; ");
}

}  // namespace

EngineCheck::EngineCheck(const ModelFolder& model, EngineRequest request, const Context& context)
    : model_(model), request_(std::move(request)) {
  std::vector<std::string> arguments = {model.folder(), request_.is_ftw ? "ftw" : "download",
                                        std::string(kVariedText)};
  arguments.insert(arguments.end(), request_.serve_flags.begin(), request_.serve_flags.end());
  reply_ = std::async(std::launch::async, [this, arguments, &context] {
    return run_script(request_.python, kEngineScript, arguments, [&] {
      check_stop(context);
      check_stop(Controls{.stop = &is_abandoned_});
    });
  });
}

void EngineCheck::finish(Report& report) {
  ScriptReply reply;
  std::string covered;
  std::string unchecked;
  const bool is_clean = attempt(report, [&] {
    reply = reply_.get();
    if (reply.json["absent"]) reply.fault = reply.json["absent"].text();
    if (!reply.fault.empty()) return;
    // A reply in another form is no fault of the model.
    const std::optional<Failure> misread = input_fault([&] {
      unchecked = unchecked_parts(reply.json);
      covered = ReplyJudge(model_, reply.json, report).run(request_.is_ftw);
    });
    if (misread) reply.fault = misread->what();
  });
  if (!is_clean) return record_check(report, "engine", /*passed=*/false);
  if (!reply.fault.empty()) {
    unchecked = fmt::format("FreeToken cannot be run with {}: {}", request_.python, reply.fault);
    if (request_.was_asked_for) {
      add(report, code::kEngineUnavailable,
          {.message = unchecked,
           .fix = "give --engine the Python that FreeToken runs in, such as /opt/venv/bin/python"});
    } else if (reply.json["absent"]) {
      return;  // that `ft` is another program
    }
  }
  if (!unchecked.empty()) return skip_check(report, "engine", "not checked: " + unchecked);
  record_check(report, "engine", /*passed=*/true, covered);
}

}  // namespace checkpoint::inference
