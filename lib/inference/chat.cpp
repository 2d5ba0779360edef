#include "inference/chat.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "inference/chat_template.h"
#include "inference/devices.h"
#include "inference/loaded_model.h"
#include "inputs/chat_files.h"

namespace checkpoint::inference {
namespace {

// Room for a model that always thinks before it answers.
constexpr std::size_t kMaxAnswerTokens = 512;
constexpr std::size_t kMaxChatPromptTokens = 32'768;

void require_readable_prompt(const ChatResult& chat, const Path& folder, std::uint64_t vocabulary) {
  const std::vector<std::uint32_t>& tokens = chat.prompt_tokens;
  if (!tokens.empty() && tokens.size() <= kMaxChatPromptTokens &&
      std::ranges::max(tokens) < vocabulary)
    return;
  fail(code::kChatBadTemplate,
       {.message = fmt::format("the chat template of {} gives a prompt that the model cannot read",
                               folder),
        .details = {fmt::format("It has {}, with ids up to {}. The model has {} tokens.",
                                counted(tokens.size(), "token"),
                                tokens.empty() ? 0 : std::ranges::max(tokens),
                                with_commas(vocabulary))},
        .fix = "copy the template and the tokenizer from the model's own release"});
}

void ask_model(const Directory& directory, const SmokeOptions& device, const Context& context,
               ChatResult& chat) {
  LoadedModel model(directory);
  require_readable_prompt(chat, directory.folder(), model.vocabulary());
  RunRequest request = model.request();
  request.prompt = chat.prompt_tokens;
  request.max_tokens = kMaxAnswerTokens;
  request.stop_tokens = chat.stop_tokens;
  request.looks_wrong = [](const SmokeResult& result) {
    const std::size_t count = result.generated_tokens.size();
    return count == 1 || count == kMaxAnswerTokens;
  };
  chat.generated_tokens = run_on_device(request, device, context).smoke.generated_tokens;
  chat.stopped = std::ranges::count(chat.stop_tokens, chat.generated_tokens.back()) > 0;
  if (const std::optional<Tokenizer> tokenizer = load_tokenizer_if_usable(directory))
    chat.answer = tokenizer->decode(chat.generated_tokens);
}

void judge_answer(const ChatResult& chat, const Path& folder) {
  if (!chat.stopped) {
    fail(code::kChatNoStop,
         {.message =
              fmt::format("asked for one word, the model under {} did not stop within {} tokens",
                          folder, kMaxAnswerTokens),
          .details = {fmt::format("FreeToken stops at the tokens [{}]: eos_token of the tokenizer, "
                                  "and eos_token_id of generation_config.json.",
                                  fmt::join(chat.stop_tokens, ", ")),
                      "A base model does not stop either, and nor may one with another model's "
                      "template."},
          .fix = "list the token that ends the template's turns in generation_config.json"});
  }
  if (chat.generated_tokens.size() == 1) {
    fail(code::kChatBadTemplate,
         {.message = fmt::format("the model under {} stops without a word", folder),
          .details = {"The template may be another model's, or leave the user's turn open."},
          .fix = "copy the template from the model's own release"});
  }
}

}  // namespace
}  // namespace checkpoint::inference

namespace checkpoint {

std::optional<ChatResult> run_chat(const ModelFolder& model, const Directory* directory,
                                   const ChatOptions& options, const SmokeOptions& device,
                                   const Context& context, Report& report) {
  if (!has_chat_template(model) && has_encoding_script(model.listing)) {
    skip_check(
        report, "chat",
        "not checked: this model's prompts are made by its own Python script, which is not run");
    return std::nullopt;
  }
  std::optional<ChatResult> result;
  inference::run_inference_check(report, "chat", [&] {
    result = inference::render_chat_prompt(model.folder(), options, context);
    if (directory == nullptr)
      fail(code::kUnsupportedFormat, {.message = "only an FTW directory can be run"});
    inference::ask_model(*directory, device, context, *result);
    inference::judge_answer(*result, model.folder());
  });
  Check& check = report.checks.back();
  if (result && check.status == CheckStatus::kSkipped)
    check.reason = "the template renders; " + check.reason;
  return result;
}

}  // namespace checkpoint
