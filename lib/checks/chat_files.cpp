#include "checks/chat_files.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "base/findings.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/regex.h"
#include "base/text.h"
#include "inputs/serving_files.h"
#include "io/files.h"

namespace checkpoint {
namespace {

// Looks tokens up in a tokenizer.json of any model type, without building its vocabulary.
//
// Returns the id of each of `tokens` that the file has. `file` is for messages. Throws
// tokenizer.damaged, without a fix.
std::map<std::string, std::uint64_t> find_token_ids(
    std::string_view text, const std::string& file,
    const std::set<std::string, std::less<>>& tokens) {
  std::map<std::string, std::uint64_t> ids;
  const auto note = [&](std::string_view token, std::uint64_t id) {
    if (tokens.contains(token)) ids[std::string(token)] = id;
  };
  try {
    const simdjson::padded_string padded(without_byte_order_mark(text));
    simdjson::dom::parser parser;
    const simdjson::dom::element root = parser.parse(padded);
    const simdjson::dom::element vocabulary = root["model"]["vocab"];
    if (vocabulary.is_array()) {
      // A Unigram model lists [token, score] pairs in the order of their ids.
      std::uint64_t id = 0;
      for (const simdjson::dom::element pair : simdjson::dom::array(vocabulary))
        note(pair.at(0), id++);
    } else {
      for (const simdjson::dom::key_value_pair entry : simdjson::dom::object(vocabulary))
        note(entry.key, entry.value);
    }
    if (simdjson::dom::array added; root["added_tokens"].get(added) == simdjson::SUCCESS) {
      for (const simdjson::dom::element token : added) note(token["content"], token["id"]);
    }
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    fail(code::kTokenizerDamaged,
         {.message = fmt::format("{} has no readable vocabulary: {}", file, error.what()),
          .files = {file}});
  }
  return ids;
}

constexpr const char* kTokenizerName = "tokenizer.json";
constexpr const char* kSettingsName = "tokenizer_config.json";
constexpr const char* kTokenMapName = "special_tokens_map.json";
constexpr const char* kGenerationName = "generation_config.json";
constexpr const char* kAddedTokensName = "added_tokens.json";
constexpr const char* kTemplateName = "chat_template.jinja";

// Older files give a token as an object with its options.
std::string token_text(const Json& token) {
  return token.is_object() ? token["content"].text() : token.text();
}

// What the file is, if it is a server's refusal that could pass for settings or a template.
std::string_view describe_server_answer(ReadOnlyFileSystem& fs, const Path& path,
                                        std::uint64_t size) {
  static const Regex kPage(R"((?i)\s*(<!doctype html|<html[\s>]))", "");
  static const Regex kMessage(R"re(\s*\{\s*"(error|detail|message)"\s*:)re", "");
  const std::string start = FileReader(fs, path).read_text(0, std::min(size, kPageBytes));
  if (kPage.matches_start(start)) return "a web page";
  return size <= kPageBytes && kMessage.matches_start(start) ? "a server's error message" : "";
}

class ChatFileCheck {
 public:
  ChatFileCheck(const ModelFolder& model, const RestoreFix& restore, Report& report)
      : model_(model), restore_(restore), report_(report) {}

  void run() {
    if (!attempt(report_, [&] { report_server_answers(); })) return;
    const bool has_settings = check_file(kSettingsName, [&] { settings_ = read(kSettingsName); });
    check_file(kTokenMapName, [&] { token_map_ = read(kTokenMapName); });
    check_file(kGenerationName, [&] { check_stop_ids(read(kGenerationName)["eos_token_id"]); });
    if (!has_settings) return;
    // transformers reads this older file only if the settings do not list the added tokens.
    if (settings_["added_tokens_decoder"].is_absent())
      check_file(kAddedTokensName, [&] { std::ignore = read(kAddedTokensName); });
    check_tokenizer_module();
    check_template();
    check_template_form();
    if (model_.listing.has_file(kTokenizerName))
      check_file(kTokenizerName, [&] { check_special_tokens(); });
  }

 private:
  [[nodiscard]] Json read(const char* name) const {
    return model_.listing.has_file(name) ? read_json(*model_.fs, model_.folder() / name) : Json();
  }

  // Reports what `work` throws as a fault of the file. Returns whether there was none.
  bool check_file(const std::string& name, const std::function<void()>& work) {
    const std::optional<Failure> fault = input_fault(work);
    if (fault) add(report_, fault->with_fix(restore_(name)));
    return !fault;
  }

  void report_server_answers() {
    for (const ListedFile& file : model_.listing.files) {
      if (!file.info.is_file() || !is_read_when_serving(file.name)) continue;
      const Path path = model_.folder() / file.name;
      const std::string_view answer = describe_server_answer(*model_.fs, path, file.info.size);
      if (answer.empty()) continue;
      add(report_, code::kFileNotWeights,
          {.message = fmt::format("{} is {}", path, answer),
           .details = {"A downloader saved it in place of the file. A login may have been needed."},
           .files = {file.name},
           .fix = restore_(file.name)});
    }
  }

  // The number of tokens that the model can read and give.
  [[nodiscard]] std::uint64_t model_tokens() const {
    return model_.schema ? model_.config->text["vocab_size"].integer_or(UINT64_MAX) : UINT64_MAX;
  }

  void check_template() {
    const Listing& listing = model_.listing;
    if (has_chat_template(model_) || has_encoding_script(listing)) return;
    Wording wording{
        .message = fmt::format("{} has no chat template, so FreeToken refuses every chat request",
                               model_.folder()),
        .details = {listing.has_file(kTemplateName)
                        ? fmt::format("{} is empty.", kTemplateName)
                        : fmt::format("It reads {}, or chat_template in {}.", kTemplateName,
                                      kSettingsName)},
        .files = {kTemplateName}};
    if (listing.has_file("chat_template.json"))
      wording.details.emplace_back("It does not read chat_template.json from a folder.");
    // This is advice and no fix: a base model is whole as it is, and a script should not try to
    // mend it.
    wording.details.push_back(
        fmt::format("For a chat model, copy its {} here, and in an FTW directory record it with "
                    "--seal and --accept. For a base model, which only completes "
                    "text, use --allow {}.",
                    kTemplateName, code::kChatNoTemplate.name));
    add(report_, code::kChatNoTemplate, std::move(wording));
  }

  void check_tokenizer_module() {
    const Json classes =
        settings_["auto_map"].is_object() ? settings_["auto_map"]["AutoTokenizer"] : Json();
    for (const Json& name : classes.is_array() ? classes.elements() : std::vector<Json>()) {
      // "org/name--module.Class" names another repository, which cannot be looked at.
      if (!name.is_text() || name.text().find("--") != std::string::npos) continue;
      const std::string module = name.text().substr(0, name.text().find('.')) + ".py";
      if (model_.listing.has_file(module)) continue;
      add(report_, code::kFileMissing,
          {.message = fmt::format("{} is missing under {}", module, model_.folder()),
           .details = {fmt::format("auto_map in {} names it as the tokenizer's code.",
                                   kSettingsName)},
           .files = {module},
           .fix = restore_(module)})
          .severity = Severity::kWarning;
    }
  }

  // What can be told without rendering. Also keeps the template's text.
  void check_template_form() {
    const auto refuse = [&](const char* file, std::string_view complaint) {
      add(report_, code::kChatBadTemplate,
          {.message =
               fmt::format("the chat template in {} {}", (model_.folder() / file), complaint),
           .files = {file},
           .fix = "correct it, or copy it from the model's own release"});
    };
    if (model_.listing.has_file(kTemplateName)) {
      template_ = read_file(*model_.fs, model_.folder() / kTemplateName, limit::kJsonBytes);
      if (!is_utf8(template_) || template_.find('\0') != std::string::npos) {
        refuse(kTemplateName, "is not UTF-8 text");
      } else if (!template_.empty() && template_.find('{') == std::string::npos) {
        refuse(kTemplateName, "has no Jinja in it, so it ignores the messages");
      }
      return;
    }
    const Json value = settings_["chat_template"];
    if (value.is_text()) template_ = value.text();
    if (!value.truthy() || value.is_text()) return;
    const auto is_default = [](const Json& entry) {
      return entry.is_object() && entry["name"].is_text() && entry["name"].text() == "default";
    };
    const bool has_default = value.is_array() ? std::ranges::any_of(value.elements(), is_default)
                                              : value.is_object() && value["default"].truthy();
    if (!has_default) refuse(kSettingsName, "is neither text, nor a list with one named default");
  }

  void check_stop_ids(const Json& ids) {
    if (!ids) return;
    for (const Json& id : ids.is_array() ? ids.elements() : std::vector{ids}) {
      if (id.number() >= 0 && id.number() < static_cast<double>(model_tokens())) continue;
      report_token(code::kChatBadStopToken, id,
                   fmt::format("{}, but the model has only {} tokens", id.number(),
                               with_commas(model_tokens())));
    }
  }

  void report_token(const Code& code, const Json& value, const std::string& complaint) {
    add(report_, code,
        {.message = fmt::format("{}: {} is {}", value.file(), value.path(), complaint),
         .details = {code == code::kChatBadStopToken
                         ? "The model can never give this stop token, so its answers may not end."
                         : "A prompt with this token is more than the model can read."},
         .files = {value.file()},
         .fix = "correct it, or copy this file and the tokenizer from the model's own release"});
  }

  void check_special_tokens() {
    std::vector<Json> named;
    std::set<std::string, std::less<>> texts;
    for (const char* key : {"eos_token", "bos_token", "pad_token", "unk_token"}) {
      const Json token = settings_[key].or_else(token_map_[key]);
      if (token.truthy() &&
          check_file(base_name(token.file()), [&] { texts.insert(token_text(token)); }))
        named.push_back(token);
    }
    const Path path = model_.folder() / kTokenizerName;
    std::map<std::string, std::uint64_t> ids =
        find_token_ids(read_file(*model_.fs, path, limit::kJsonBytes), path, texts);
    // transformers also adds the tokens that the settings list.
    for (const Json& added : settings_["added_tokens_decoder"].members()) {
      const auto id = parse_number(added.key());
      if (!id) continue;
      ids.emplace(token_text(added), *id);
      // Some releases list tokens that their model lacks, which is harmless unless a prompt has
      // one.
      if (*id >= model_tokens() && template_.find(token_text(added)) != std::string::npos &&
          !texts.contains(token_text(added)))
        named.push_back(added);
    }
    for (const Json& token : named) {
      const std::string text = token_text(token);
      const auto id = ids.find(text);
      if (id != ids.end() && id->second < model_tokens()) continue;
      report_token(
          token.path() == "eos_token" ? code::kChatBadStopToken : code::kChatUnknownToken, token,
          id == ids.end() ? fmt::format(R"("{}", which {} lacks)", text, kTokenizerName)
                          : fmt::format(R"("{}", token {}, but the model has only {} tokens)", text,
                                        id->second, with_commas(model_tokens())));
    }
  }

  const ModelFolder& model_;
  const RestoreFix& restore_;
  Report& report_;
  Json settings_;
  Json token_map_;
  std::string template_;
};

}  // namespace

void check_chat_files(const ModelFolder& model, const RestoreFix& restore, Report& report) {
  ChatFileCheck(model, restore, report).run();
}

bool has_chat_template(const ModelFolder& model) {
  // transformers prefers the file, even an empty one, to the key.
  if (const ListedFile* file = model.listing.find(kTemplateName)) return file->info.size > 0;
  return model.listing.has_file(kSettingsName) &&
         read_json(*model.fs, model.folder() / kSettingsName)["chat_template"].truthy();
}

bool has_encoding_script(const Listing& listing) {
  return listing.has_file("encoding/encoding_dsv4.py") || listing.has_file("encoding/encoding.py");
}

}  // namespace checkpoint
