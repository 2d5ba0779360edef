#include "inference/chat_template.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/findings.h"
#include "base/json.h"
#include "base/text.h"
#include "io/platform.h"
#include "pipeline/workers.h"

namespace checkpoint::inference {
namespace {

constexpr const char* kRenderScript =
#include <render_chat.inc>
    ;
constexpr const char* kQuestion = "What is the capital of France? Answer in one word.";
constexpr const char* kSampleAnswer = "It is Paris.";
// Importing transformers from a cold network drive can take a minute.
constexpr std::chrono::seconds kRenderTimeout{300};

// A virtual or conda environment keeps `ft` and its Python in one folder.
std::string find_engine_python() {
  for (const Path& folder : platform::program_folders()) {
    const auto has = [&](std::string_view name) {
      std::error_code ignored;
      return std::filesystem::exists(folder / name, ignored);
    };
    if (is_absolute(folder) && has("ft") && has("python3")) return folder / "python3";
  }
  return "python3";
}

[[noreturn]] void fail_python(const std::string& python, std::string_view cause) {
  fail(code::kChatUnavailable,
       {.message = fmt::format("the chat template cannot be rendered with {}: {}", python, cause),
        .fix = "give --chat the Python that FreeToken runs in, such as /opt/venv/bin/python"});
}

[[noreturn]] void fail_template(const Path& folder, std::string_view complaint,
                                std::string detail) {
  fail(code::kChatBadTemplate,
       {.message = fmt::format("the chat template of {} {}", folder, complaint),
        .details = {std::move(detail),
                    "The template is chat_template.jinja, or else chat_template in "
                    "tokenizer_config.json. It may have been cut short or edited."},
        .fix = "copy the template from the model's own release"});
}

Json run_render_script(const std::string& python, const Path& folder, const Context& context) {
  platform::ProcessOutput output;
  try {
    output = platform::run_process({python, "-c", kRenderScript, folder, kQuestion, kSampleAnswer},
                                   kRenderTimeout, [&] { check_stop(context); });
  } catch (const IoError& error) {
    fail_python(python, error.what());
  }
  if (output.exceeded_limits) fail_python(python, "it took too long, or printed too much");
  if (output.text.ends_with('\n')) output.text.pop_back();
  const std::string last_line = output.text.substr(output.text.rfind('\n') + 1);
  Json reply;
  if (!output.succeeded || input_fault([&] { reply = Json::parse(last_line, python); }))
    fail_python(python, last_line.empty() ? "it gave no result" : last_line.substr(0, 300));
  return reply;
}

// A template that is cut short between two blocks still parses. What it loses is its last block,
// which opens the answer. Some templates need no such block, because nothing stands between a
// question and its answer.
void require_open_answer(const Path& folder, const Json& reply) {
  const std::string prompt = reply["prompt"].text();
  const std::string whole = reply["with_answer"].text();
  const std::size_t answer = whole.rfind(kSampleAnswer);
  if (prompt != reply["question_only"].text() || !whole.starts_with(prompt) ||
      answer == std::string::npos || whole.find_first_not_of(" \n", prompt.size()) >= answer)
    return;
  fail_template(
      folder, "does not open the assistant's turn",
      fmt::format(R"(It puts "{}" before an earlier answer, but not at the prompt's end.)",
                  whole.substr(prompt.size(), answer - prompt.size())));
}

std::vector<std::uint32_t> token_list(const Json& list) {
  std::vector<std::uint32_t> tokens;
  for (const Json& token : list.elements())
    tokens.push_back(static_cast<std::uint32_t>(token.integer()));
  return tokens;
}

}  // namespace

ChatResult render_chat_prompt(const Path& folder, const ChatOptions& options,
                              const Context& context) {
  const std::string python = options.python.empty() ? find_engine_python() : options.python;
  const Json reply = run_render_script(python, folder, context);
  const std::string stage = reply["stage"].text_or("");
  if (stage == "import") fail_python(python, reply["error"].text());
  if (stage == "template") fail_template(folder, "cannot be rendered", reply["error"].text());
  if (stage == "tokenizer") {
    fail(code::kTokenizerDamaged,
         {.message = fmt::format("transformers cannot load the tokenizer of {}", folder),
          .details = {reply["error"].text()},
          .fix = "copy the tokenizer's files from the model's own release"});
  }
  ChatResult result{.prompt = reply["prompt"].text(),
                    .prompt_tokens = token_list(reply["tokens"]),
                    .stop_tokens = token_list(reply["stop_tokens"])};
  if (result.prompt.find(kQuestion) == std::string::npos) {
    fail_template(folder, "leaves out the user's message",
                  fmt::format(R"(It gives "{}".)", result.prompt.substr(0, 300)));
  }
  require_open_answer(folder, reply);
  return result;
}

}  // namespace checkpoint::inference
