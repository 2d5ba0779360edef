// What a chat needs of the small files, in a download and in its FTW directory alike.
#include <nlohmann/json.hpp>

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
      {settings, R"({"eos_token": {"content": "<|endoftext|>"}, "pad_token": null})"},
      {settings, R"({"eos_token": "e", "chat_template": "{{ messages }}{{ eos_token }}"})"},
      {settings, R"({"eos_token": "<|im_end|>"})", "chat.bad_stop_token", "", "<|im_end|>"},
      {settings, R"({"eos_token": "<e>", "added_tokens_decoder": {"5": {"content": "<e>"}},
                     "chat_template": "{{ messages }}<e>"})"},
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
       "chat.bad_template", "", "99999"},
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

TEST_CASE("a template's tokens are held against the embedding and the stop tokens") {
  const auto turns = [](const std::string& turn, const std::string& rest = "") {
    return "{% for m in messages %}" + turn + "{% endfor %}" + rest;
  };
  const std::string chat_ml =
      turns("{{ '<go>' + m['role'] + '\\n' + m.content | trim + '<end>\\n' }}",
            "{% if add_generation_prompt %}<go>assistant{% endif %}");
  const std::string sound = turns("{{ m.content + eos_token }}");
  const std::string no_stop = "chat.no_stop";
  const std::string unknown = "chat.unknown_token";
  const std::string bad = "chat.bad_template";
  // The tokenizer's eos_token is 0. <go>, <end> and <|im_end|> follow. <new> is beyond the
  // embedding.
  const auto [text, config_stops, generation_stops, errors, warnings] =
      GENERATE_COPY(table<std::string, std::string, std::string, std::string, std::string>({
          {chat_ml, "0", "[0, 2]", "", ""},
          {chat_ml, "[0, 2]", "2", "", ""},
          {chat_ml, "0", "0", "", no_stop},
          {chat_ml, "0", "", "", no_stop},
          {chat_ml, "[0, 2]", "", no_stop, ""},
          {chat_ml, "2", "0", no_stop, ""},
          {chat_ml + "{% if done %}{{ eos_token }}{% endif %}", "[0, 2]", "", no_stop, ""},
          {sound, "[0, 2]", "", "", ""},
          // Where the branches hide what ends a turn, only a usual token is taken for it.
          {turns("{{ m.content }}<|im_end|>", "{{ tail }}"), "0", "", "", no_stop},
          {turns("{{ m.content }}<|im_end|>", "{{ tail }}"), "0", "3", "", ""},
          {turns("{{ m.content }}<end>", "{{ tail }}"), "0", "", "", ""},
          // The last turn has an end of its own, as in gpt-oss.
          {turns("<go>{{ m.content }}{% if loop.last %}<|endoftext|>{% else %}<end>{% endif %}"),
           "0", "", "", ""},
          // A turn lasts until the next role's marker, as in GLM.
          {turns("{% if m.role == 'user' %}<go>{{ m.content }}{% else %}<end>\n{{ m.content }}{% "
                 "endif %}",
                 "<end>"),
           "0", "", "", ""},
          {turns("{{ m.role }}: {{ m.content }}\n"), "0", "", "", ""},
          {turns("<new>{{ m.content + eos_token }}"), "0", "", bad, ""},
          {sound + "{%- if add_generation_prompt -%}{{ '<new>' }}{% endif %}", "0", "", bad, ""},
          {sound + "{% if tools %}{% endif %}{{ '}}' ~ \"<new>\" }}", "0", "", bad, ""},
          {sound + "{% if tools %}<new>{% endif %}", "0", "", "", unknown},
          {sound + "{% if add_generation_prompt %}{% else %}<new>{% endif %}", "0", "", "",
           unknown},
          {sound + "{% for image in images %}<new>{% endfor %}", "0", "", "", unknown},
          {sound + "{% macro image() %}<new>{% endmacro %}{# <new> #}", "0", "", "", unknown},
          {sound + "{{ '<new>' if tools }}{{ text.split('<new>') }}", "0", "", "", unknown},
          {sound + "{% endif %}{% else %}{{ '", "0", "", "", ""},
      }));
  const TempDir work;
  const Path source = copy_folder(fixture_source("llama"), work / "source");
  auto tokenizer = nlohmann::json::parse(read_bytes(source / "tokenizer.json"));
  for (const auto& [id, content] :
       {std::pair{1, "<go>"}, {2, "<end>"}, {3, "<|im_end|>"}, {384, "<new>"}}) {
    nlohmann::json token = tokenizer["added_tokens"][0];
    token.update({{"id", id}, {"content", content}});
    tokenizer["added_tokens"].push_back(token);
  }
  // They take the places of the bytes 0 to 2.
  tokenizer["model"]["vocab"].merge_patch({{"\u0100", nullptr},
                                           {"\u0101", nullptr},
                                           {"\u0102", nullptr},
                                           {"<go>", 1},
                                           {"<end>", 2},
                                           {"<|im_end|>", 3}});
  write_bytes(source / "tokenizer.json", tokenizer.dump());
  write_bytes(source / "chat_template.jinja", text);
  patch_json(source / "config.json", R"({"eos_token_id": )" + config_stops + "}");
  if (!generation_stops.empty())
    write_bytes(source / "generation_config.json", R"({"eos_token_id": )" + generation_stops + "}");
  CAPTURE(text, config_stops, generation_stops);
  REQUIRE(convert({.source = source, .output = work / "ftw"}).report.ok());
  const Report report = verify({.path = work / "ftw", .depth = Depth::kContent}).report;
  CHECK(codes_of(report) == errors);
  CHECK(codes_of(report, Severity::kWarning) == warnings);
}

TEST_CASE("a download's tokenizer_config.json that is cut short is found") {
  const TempDir work;
  const Path source = copy_folder(fixture_source("qwen2"), work / "source");
  std::filesystem::resize_file(source / "tokenizer_config.json", 40);
  CHECK(codes_of(verify({.path = source}).report) == "json.syntax");
}

}  // namespace checkpoint::test
