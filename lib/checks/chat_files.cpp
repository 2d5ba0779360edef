#include "checks/chat_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/findings.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/regex.h"
#include "base/text.h"
#include "checks/template_outline.h"
#include "checks/tokenizer_class.h"
#include "checks/tokenizer_file.h"
#include "formats/tokenizer_json.h"
#include "inputs/serving_files.h"
#include "io/files.h"

namespace checkpoint {
namespace {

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

// The values of a key that takes one or a list, such as eos_token_id.
std::vector<Json> one_or_more(const Json& value) {
  return value && !value.is_array() ? std::vector{value} : value.elements();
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
    knows_stops_ &=
        check_file(kGenerationName, [&] { check_stop_ids(read(kGenerationName)["eos_token_id"]); });
    if (!has_settings) return;
    // transformers reads the two older files only if the settings do not list the added tokens.
    if (settings_["added_tokens_decoder"].is_absent()) {
      check_file(kAddedTokensName, [&] { std::ignore = read(kAddedTokensName); });
    } else {
      token_map_ = {};
    }
    check_tokenizer_options(settings_, report_);
    check_file(kSettingsName, [&] {
      class_ = choose_tokenizer_class(settings_, model_.config, report_);
      if (!class_.needs_own_code) check_tokenizer_module();
    });
    check_template();
    check_template_form();
    if (model_.listing.has_file(kTokenizerName))
      check_file(kTokenizerName, [&] { check_tokenizer(); });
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
    const Json classes = own_tokenizer_classes(settings_);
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
    if (!value.truthy()) return;
    Json chosen = value.is_object() ? value["default"] : value;
    for (const Json& entry : value.is_array() ? value.elements() : std::vector<Json>()) {
      if (entry.is_object() && entry["name"].is_text() && entry["name"].text() == "default")
        chosen = entry["template"];
    }
    if (chosen.is_text()) template_ = chosen.text();
    if (template_.empty())
      refuse(kSettingsName, "is neither text, nor a list with one named default");
  }

  void check_stop_ids(const Json& ids) {
    for (const Json& id : one_or_more(ids)) {
      if (id.number() >= 0 && id.number() < static_cast<double>(model_tokens())) {
        stop_ids_.insert(static_cast<std::uint64_t>(id.number()));
        continue;
      }
      report_token(code::kChatBadStopToken, id,
                   fmt::format("{}, but the model has only {} tokens", id.number(),
                               with_commas(model_tokens())));
    }
  }

  void report_token(const Code& code, const Json& value, const std::string& complaint) {
    if (code == code::kChatBadStopToken) knows_stops_ = false;
    add(report_, code,
        {.message = fmt::format("{}: {} is {}", value.file(), value.path(), complaint),
         .details = {code == code::kChatBadStopToken
                         ? "The model can never give this stop token, so its answers may not end."
                         : "A prompt with this token is more than the model can read."},
         .files = {value.file()},
         .fix = "correct it, or copy this file and the tokenizer from the model's own release"});
  }

  void check_tokenizer() {
    const Path path = model_.folder() / kTokenizerName;
    const std::optional<TokenizerJson> tokenizer =
        load_tokenizer_file(read_file(*model_.fs, path, limit::kJsonBytes), path, report_);
    if (!tokenizer) return;
    check_tokenizer_steps(*tokenizer, class_, report_);
    read_named_tokens();
    find_tokens(*tokenizer);
    const TemplateOutline outline = outline_template(template_, named_texts_);
    check_named_tokens(outline);
    check_template_tokens(outline);
    if (knows_stops_) check_turn_end(outline);
  }

  [[nodiscard]] Json named_token(const std::string& key) const {
    return token_map_[key].or_else(settings_[key]);
  }

  void read_named_tokens() {
    for (const char* key : {"eos_token", "bos_token", "pad_token", "unk_token"}) {
      const Json token = named_token(key);
      if (!token.truthy()) continue;
      knows_stops_ &= check_file(base_name(token.file()),
                                 [&] { named_texts_.emplace(key, token_text(token)); });
    }
  }

  [[nodiscard]] std::string end_text() const {
    const auto named = named_texts_.find("eos_token");
    return named != named_texts_.end() ? named->second : std::string(class_.default_end);
  }

  // The stop tokens that config.json lists. The engine does not read them there.
  [[nodiscard]] std::set<std::uint64_t> config_stop_ids() const {
    std::set<std::uint64_t> ids;
    if (!model_.config) return ids;
    for (const Json& section : {model_.config->root, model_.config->text}) {
      // The check of the config reports a value that is no id.
      for (const Json& id : one_or_more(section["eos_token_id"]))
        std::ignore = input_fault([&] { ids.insert(id.integer()); });
    }
    return ids;
  }

  // Keeps the added tokens, and those of the vocabulary that a setting names.
  void find_tokens(const TokenizerJson& tokenizer) {
    std::set<std::string, std::less<>> texts = {end_text()};
    for (const auto& [key, text] : named_texts_) texts.insert(text);
    std::set<std::uint64_t> ids = config_stop_ids();
    ids.insert(stop_ids_.begin(), stop_ids_.end());
    for (const auto& [spelling, id] : tokenizer.vocabulary) {
      if (texts.contains(spelling) || ids.contains(id)) tokens_[std::string(spelling)] = {.id = id};
    }
    for (const Json& added : tokenizer.settings["added_tokens"].elements())
      tokens_[token_text(added)] = {added["id"].integer(), added["special"].truthy(), added};
    // transformers also adds the tokens that the settings list.
    for (const Json& added : settings_["added_tokens_decoder"].members()) {
      if (const auto id = parse_number(added.key()))
        tokens_.try_emplace(token_text(added),
                            Token{*id, added.is_object() && added["special"].truthy(), added});
    }
    tokens_.erase("");
  }

  void report_unreadable(const Json& token, const TemplateOutline& outline) {
    const std::string text = token_text(token);
    const std::string complaint =
        fmt::format(R"("{}", token {}, but the model has only {} tokens)", text,
                    tokens_.at(text).id, with_commas(model_tokens()));
    if (token.path() == "eos_token") return report_token(code::kChatBadStopToken, token, complaint);
    if (!outline.always_writes(text))
      return report_token(code::kChatUnknownToken, token, complaint);
    add(report_, code::kChatBadTemplate,
        {.message = fmt::format("the chat template of {} gives every prompt {}", model_.folder(),
                                complaint),
         .details = {"The token was added to the tokenizer, and the embedding was not resized."},
         .files = {token.file()},
         .fix = "use the template and the tokenizer that the model was trained with, or save the "
                "model "
                "again with its resized embedding"});
  }

  void check_named_tokens(const TemplateOutline& outline) {
    for (const auto& [key, text] : named_texts_) {
      if (!tokens_.contains(text)) {
        report_token(key == "eos_token" ? code::kChatBadStopToken : code::kChatUnknownToken,
                     named_token(key),
                     fmt::format(R"("{}", which {} lacks)", text, kTokenizerName));
      } else if (tokens_.at(text).id >= model_tokens()) {
        report_unreadable(named_token(key), outline);
      }
    }
  }

  // Some releases list tokens that their model lacks, which is harmless unless a prompt has one.
  void check_template_tokens(const TemplateOutline& outline) {
    std::set<std::string> reported;
    for (const auto& [key, text] : named_texts_) reported.insert(text);
    for (const auto& [text, token] : tokens_) {
      if (token.entry && token.id >= model_tokens() && !reported.contains(text) &&
          template_has(text))
        report_unreadable(token.entry, outline);
    }
  }

  [[nodiscard]] bool template_has(std::string_view text) const {
    return template_.find(text) != std::string::npos;
  }

  // The template is not rendered, so any sign that a turn ends in a stop token is believed.
  void check_turn_end(const TemplateOutline& outline) {
    const std::string end = end_text();
    if (end.empty() && class_.name.empty()) return;  // that class may have an eos_token of its own
    bool has_stop = !end.empty() && template_has("eos_token");
    const std::set<std::uint64_t> config_ids = config_stop_ids();
    std::vector<std::string> in_config;
    std::vector<std::string> special;
    for (const auto& [text, token] : tokens_) {
      if (!template_has(text)) continue;
      const bool stops = text == end || stop_ids_.contains(token.id);
      if (stops && outline.may_end_turn(text)) return;
      has_stop |= stops;
      if (!stops && config_ids.contains(token.id)) in_config.push_back(text);
      if (token.is_special) special.push_back(text);
    }
    if (has_stop)
      std::erase_if(in_config, [&](const std::string& text) {
        return !stop_ids_.empty() || !outline.may_end_turn(text);
      });
    if (!in_config.empty()) {
      report_missing_stops(in_config).details.emplace_back(
          "config.json lists that under eos_token_id, where FreeToken does not look.");
    } else if (const auto turn_end = outline.find_turn_end(special); turn_end && !has_stop) {
      // The model may still have learnt to give a stop token that its template never writes.
      report_missing_stops({*turn_end}).severity = Severity::kWarning;
    }
  }

  Finding& report_missing_stops(const std::vector<std::string>& texts) {
    std::vector<std::string> ids;
    ids.reserve(texts.size());
    for (const std::string& text : texts) ids.push_back(std::to_string(tokens_.at(text).id));
    return add(
        report_, code::kChatNoStop,
        {.message = fmt::format(
             "the chat template of {} ends a turn with {}, at which FreeToken does not stop",
             model_.folder(), joined(texts, " or ")),
         .details = {fmt::format(
             "It stops only at eos_token of {} and eos_token_id of {}, so answers "
             "may run on to the token limit.",
             kSettingsName, kGenerationName)},
         .files = {kGenerationName},
         .fix = fmt::format("list {} under eos_token_id in {}, and in an FTW directory record that "
                            "with --seal and --accept",
                            joined(ids), kGenerationName)});
  }

  struct Token {
    std::uint64_t id = 0;
    bool is_special = false;
    Json entry;  // where an added token is listed
  };

  const ModelFolder& model_;
  const RestoreFix& restore_;
  Report& report_;
  Json settings_;
  Json token_map_;
  std::string template_;
  TokenizerClass class_;
  std::map<std::string, std::string> named_texts_;  // by key, such as eos_token
  std::map<std::string, Token> tokens_;             // by text
  std::set<std::uint64_t> stop_ids_;                // of generation_config.json
  bool knows_stops_ = true;                         // false once one of them has a fault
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
