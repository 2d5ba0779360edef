// What a chat needs of the small files, in a download and in its FTW directory alike.
#include "checkpoint/convert.h"
#include "checkpoint/verify.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

struct ChatCase {
  std::string file;
  std::string content;  // a merge patch if the fixture has the file
  std::string errors;
  std::string warnings;
  std::string says;
};

}  // namespace

TEST_CASE("templates, stop tokens and their files are judged before and after conversion") {
  const std::string settings = "tokenizer_config.json";
  const std::string generation = "generation_config.json";
  const ChatCase each = GENERATE_COPY(values<ChatCase>({
      {generation, R"({"eos_token_id": [0, 7]})"},
      {generation, "\xEF\xBB\xBF{\"eos_token_id\": 0}\r\n"},
      {generation, R"({"eos_token_id": [0, 151645]})", "chat.bad_stop_token", "", "151645"},
      {generation, R"({"eos_token_id": -1})", "chat.bad_stop_token", "", "-1"},
      {generation, R"({"eos_token_id": "</s>"})", "json.value", "", "eos_token_id"},
      {generation, R"({"eos_token_id": 0,})", "json.syntax", "", generation},
      {settings, R"({"eos_token": {"content": "e"}, "pad_token": null})"},
      {settings, R"({"eos_token": "<|im_end|>"})", "chat.bad_stop_token", "", "<|im_end|>"},
      {settings, R"({"eos_token": "<e>", "added_tokens_decoder": {"5": {"content": "<e>"}}})"},
      {settings, R"({"eos_token": "<e>", "added_tokens_decoder": {"99999": {"content": "<e>"}}})",
       "chat.bad_stop_token", "", "99999"},
      {settings, R"({"pad_token": "[PAD]"})", "", "chat.unknown_token", "[PAD]"},
      {settings, R"({"chat_template": null})", "", "chat.no_template"},
      {"chat_template.jinja", "", "", "chat.no_template", "is empty"},
      {"chat_template.jinja", "\xFF\xFE{", "chat.bad_template", "", "not UTF-8"},
      {"chat_template.jinja", "\n", "chat.bad_template", "", "no Jinja"},
      {settings, R"({"chat_template": [{"name": "default", "template": "{{ messages }}"}]})"},
      {settings, R"({"chat_template": [{"name": "tools", "template": "{{ messages }}"}]})",
       "chat.bad_template", "", "default"},
      {settings, R"({"added_tokens_decoder": {"99999": {"content": "<unused>"}}})"},
      {settings,
       R"({"added_tokens_decoder": {"99999": {"content": "<t>"}}, "chat_template": "<t>{{ messages }}"})",
       "", "chat.unknown_token", "99999"},
      {settings, R"({"auto_map": {"AutoTokenizer": ["own.Tokenizer", null]}})", "", "file.missing",
       "own.py"},
      {"added_tokens.json", R"({"a":)", "json.syntax", "", "added_tokens.json"},
      {"special_tokens_map.json", R"({"bos_token": "<s>"})", "", "chat.unknown_token", "<s>"},
      {"tokenizer.json", R"({"model": {"vocab": null}})", "tokenizer.damaged"},
  }));
  const TempDir work;
  const Path source = copy_folder(fixture_source("qwen2"), work / "source");
  if (std::filesystem::exists(source / each.file)) {
    patch_json(source / each.file, each.content);
  } else {
    write_bytes(source / each.file, each.content);
  }
  CAPTURE(each.file, each.content);
  const Report conversion = convert({.source = source, .output = work / "ftw"}).report;
  CHECK(conversion.ok());
  CHECK(codes_of(conversion, Severity::kWarning) == each.errors + each.warnings);
  for (const Path& folder : {source, work / "ftw"}) {
    const Report report = verify({.path = folder, .depth = Depth::kContent}).report;
    CHECK(codes_of(report) == each.errors);
    CHECK(codes_of(report, Severity::kWarning) == each.warnings);
    CHECK(contains(text_of(report), each.says));
    CHECK_FALSE(contains(text_of(report), "--force-download"));
  }
}

TEST_CASE("a download's tokenizer_config.json that is cut short is found") {
  const TempDir work;
  const Path source = copy_folder(fixture_source("qwen2"), work / "source");
  std::filesystem::resize_file(source / "tokenizer_config.json", 40);
  CHECK(codes_of(verify({.path = source}).report) == "json.syntax");
}

}  // namespace checkpoint::test
