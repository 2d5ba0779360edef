#include "checks/tokenizer_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_set>
#include <vector>

#include "base/findings.h"
#include "base/json.h"
#include "base/text.h"

namespace checkpoint {
namespace {

// The fields of an object are written "key=form|form key=form". A form is a Python type, a 'text',
// or one of: absent, char, pattern, and steps (a list of further steps of the same part).
struct StepForm {
  std::string_view part;
  std::string_view type;
  std::string_view fields;
  bool needs_no_type = false;  // the library also knows it by its fields alone, as in older files
};

constexpr std::string_view kByteLevelFields =
    "add_prefix_space=bool trim_offsets=bool use_regex=bool|absent";
constexpr std::string_view kMetaspaceFields =
    "replacement=char prepend_scheme='first'|'never'|'always'|absent split=bool|null";
constexpr std::string_view kReplaceFields = "pattern=pattern content=str";

// As of tokenizers 0.23.
constexpr auto kStepForms = std::to_array<StepForm>({
    {"normalizer", "BertNormalizer", "clean_text=bool handle_chinese_chars=bool lowercase=bool",
     true},
    {"normalizer", "ByteLevel"},
    {"normalizer", "Lowercase"},
    {"normalizer", "NFC"},
    {"normalizer", "NFD"},
    {"normalizer", "NFKC"},
    {"normalizer", "NFKD"},
    {"normalizer", "Nmt"},
    {"normalizer", "Precompiled", "precompiled_charsmap=str"},
    {"normalizer", "Prepend", "prepend=str", true},
    {"normalizer", "Replace", kReplaceFields, true},
    {"normalizer", "Sequence", "normalizers=steps", true},
    {"normalizer", "Strip", "strip_left=bool strip_right=bool", true},
    {"normalizer", "StripAccents"},
    {"pre_tokenizer", "BertPreTokenizer"},
    {"pre_tokenizer", "ByteLevel", kByteLevelFields},
    {"pre_tokenizer", "CharDelimiterSplit", "delimiter=char"},
    {"pre_tokenizer", "Digits", "individual_digits=bool"},
    {"pre_tokenizer", "FixedLength"},
    {"pre_tokenizer", "Metaspace", kMetaspaceFields},
    {"pre_tokenizer", "Punctuation"},
    {"pre_tokenizer", "Sequence", "pretokenizers=steps"},
    {"pre_tokenizer", "Split",
     "pattern=pattern invert=bool "
     "behavior='Removed'|'Isolated'|'MergedWithPrevious'|'MergedWithNext'|'Contiguous'"},
    {"pre_tokenizer", "UnicodeScripts"},
    {"pre_tokenizer", "Whitespace"},
    {"pre_tokenizer", "WhitespaceSplit"},
    {"post_processor", "BertProcessing", "sep=list cls=list", true},
    {"post_processor", "ByteLevel", kByteLevelFields},
    {"post_processor", "RobertaProcessing", "sep=list cls=list", true},
    {"post_processor", "Sequence", "processors=steps"},
    {"post_processor", "TemplateProcessing", "single=list pair=list special_tokens=dict", true},
    {"decoder", "BPEDecoder", "suffix=str", true},
    {"decoder", "ByteFallback"},
    {"decoder", "ByteLevel", kByteLevelFields},
    {"decoder", "CTC", "pad_token=str word_delimiter_token=str cleanup=bool", true},
    {"decoder", "Fuse"},
    {"decoder", "Metaspace", kMetaspaceFields},
    {"decoder", "Replace", kReplaceFields, true},
    {"decoder", "Sequence", "decoders=steps"},
    {"decoder", "Strip", "content=char start=int stop=int", true},
    {"decoder", "WordPiece", "prefix=str cleanup=bool", true},
});

constexpr std::string_view kFileFields =
    "version='1.0'|absent added_tokens=list|absent truncation=dict|null padding=dict|null "
    "normalizer=dict|null pre_tokenizer=dict|null post_processor=dict|null decoder=dict|null "
    "model=dict";
constexpr std::string_view kAddedTokenFields =
    "id=int content=str single_word=bool lstrip=bool rstrip=bool normalized=bool special=bool";
constexpr std::string_view kTruncationFields =
    "max_length=int stride=int strategy='LongestFirst'|'OnlyFirst'|'OnlySecond'";
constexpr std::string_view kPaddingFields =
    "strategy='BatchLongest'|dict direction='Left'|'Right' pad_id=int pad_type_id=int "
    "pad_token=str";
constexpr std::string_view kBpeFields =
    "dropout=float|int|null unk_token=str|null continuing_subword_prefix=str|null "
    "end_of_word_suffix=str|null fuse_unk=bool|null byte_fallback=bool|null "
    "ignore_merges=bool|null";

struct FieldForms {
  std::string_view key;
  std::vector<std::string_view> forms;
};

std::vector<FieldForms> parse_field_forms(std::string_view fields) {
  std::vector<FieldForms> parsed;
  for (const std::string_view field : split(fields, ' ')) {
    if (const std::size_t at = field.find('='); at != std::string_view::npos)
      parsed.push_back({field.substr(0, at), split(field.substr(at + 1), '|')});
  }
  return parsed;
}

bool has_form(const Json& value, std::string_view form) {
  if (form == "absent") return value.is_absent();
  if (form == "steps") return value.is_array();
  if (form == "pattern")
    return value.is_object() && value["String"].or_else(value["Regex"]).is_text();
  if (!value.is_text()) return value.python_type() == form;
  const std::string text = value.text();
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0) != 0x80; };
  return form == "char" ? std::ranges::count_if(text, starts_character) == 1
                        : form == "str" || form == "'" + text + "'";
}

std::string describe_form(std::string_view form) {
  constexpr auto kWords = std::to_array<std::array<std::string_view, 2>>(
      {{"absent", "left out"},
       {"bool", "true or false"},
       {"char", "one character"},
       {"dict", "an object"},
       {"float", "a number"},
       {"int", "a whole number"},
       {"list", "a list"},
       {"pattern", "an object with a String or a Regex"},
       {"steps", "a list"},
       {"str", "text"}});
  for (const auto& [name, words] : kWords) {
    if (name == form) return std::string(words);
  }
  return std::string(form);
}

void require_fields(const Json& object, std::string_view fields) {
  for (const FieldForms& field : parse_field_forms(fields)) {
    const Json value = object[field.key];
    if (std::ranges::any_of(field.forms, [&](auto form) { return has_form(value, form); }))
      continue;
    std::vector<std::string> expected(field.forms.size());
    std::ranges::transform(field.forms, expected.begin(), describe_form);
    value.reject(joined(expected, " or "));
  }
}

// Null if the library would not know the step.
const StepForm* form_of_step(const Json& step, std::string_view part) {
  const StepForm* by_fields = nullptr;
  for (const StepForm& form : kStepForms) {
    if (form.part != part) continue;
    if (step["type"].is_text() && step["type"].text() == form.type) return &form;
    if (form.needs_no_type && !input_fault([&] { require_fields(step, form.fields); }))
      by_fields = &form;
  }
  return by_fields;
}

std::vector<Json> steps_within(const Json& step, const StepForm& form) {
  return form.type == "Sequence" ? step[parse_field_forms(form.fields).front().key].elements()
                                 : std::vector<Json>();
}

void require_step(const Json& step, std::string_view part) {
  const StepForm* form = form_of_step(step, part);
  if (form == nullptr) {
    std::vector<std::string> types;
    for (const StepForm& known : kStepForms) {
      if (known.part == part) types.emplace_back(known.type);
    }
    step["type"].reject("one of " + joined(types));
  }
  require_fields(step, form->fields);
  if (form->type == "Metaspace" && !step["add_prefix_space"].flag_or(true))
    require_fields(step, "prepend_scheme='never'");
  for (const Json& inner : steps_within(step, *form)) require_step(inner, part);
}

void require_known_merges(const TokenizerJson& tokenizer) {
  const Json& settings = tokenizer.settings;
  if (tokenizer.mixes_merge_forms)
    fail_damaged_tokenizer(settings.file(), "model.merges has both texts and lists");
  std::unordered_set<std::string_view> known(2 * tokenizer.vocabulary.size());
  for (const TokenizerJson::Token& token : tokenizer.vocabulary) known.insert(token.spelling);
  const std::size_t prefix = settings["model"]["continuing_subword_prefix"].text_or("").size();
  std::string whole;
  for (const auto& [left, right] : tokenizer.merges) {
    if (right.size() < prefix)
      settings["model"]["continuing_subword_prefix"].reject(
          "how the second token of each merge begins");
    whole.assign(left).append(right.substr(prefix));
    for (const std::string_view token : {left, right, std::string_view(whole)}) {
      if (!known.contains(token)) fail_unknown_merge(settings.file(), token);
    }
  }
}

void require_tokenizer_model(const TokenizerJson& tokenizer) {
  const Json model = tokenizer.settings["model"];
  require_fields(model, "type='BPE'|'Unigram'|'WordLevel'|'WordPiece'|absent");
  if (tokenizer.model_type != "BPE") return;
  require_fields(model, kBpeFields);
  if (const double dropout = model["dropout"].number_or(0); dropout < 0 || dropout > 1)
    model["dropout"].reject("from 0 to 1");
  require_known_merges(tokenizer);
}

void require_loadable_tokenizer(const TokenizerJson& tokenizer) {
  const Json& root = tokenizer.settings;
  require_fields(root, kFileFields);
  const std::vector<FieldForms> known = parse_field_forms(kFileFields);
  for (const Json& member : root.members()) {
    if (std::ranges::count(known, member.key(), &FieldForms::key) == 0) member.reject("left out");
  }
  for (const Json& token : root["added_tokens"].elements())
    require_fields(token, kAddedTokenFields);
  if (root["truncation"]) require_fields(root["truncation"], kTruncationFields);
  if (root["padding"]) require_fields(root["padding"], kPaddingFields);
  for (const char* part : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    if (root[part]) require_step(root[part], part);
  }
  require_tokenizer_model(tokenizer);
}

bool has_step_in(const Json& step, std::string_view part, std::string_view type) {
  const StepForm* form = form_of_step(step, part);
  return form != nullptr && (form->type == type ||
                             std::ranges::any_of(steps_within(step, *form), [&](const Json& inner) {
                               return has_step_in(inner, part, type);
                             }));
}

}  // namespace

std::optional<TokenizerJson> load_tokenizer_file(std::string_view text, const std::string& file,
                                                 Report& report) {
  TokenizerJson tokenizer;
  if (const auto fault = input_fault([&] { tokenizer = parse_tokenizer_json(text, file); }))
    fail(fault->is(code::kLimitExceeded) ? fault->code() : code::kTokenizerDamaged,
         fault->wording());
  const std::optional<Failure> fault = input_fault([&] { require_loadable_tokenizer(tokenizer); });
  if (!fault) return tokenizer;
  add(report, code::kTokenizerDamaged,
      {.message = fault->what(),
       .details = {"The tokenizers library, with which FreeToken reads this file, refuses it."},
       .files = {file},
       .fix = "correct it, or copy the file from the model's own release"});
  return std::nullopt;
}

bool has_tokenizer_step(const Json& part, std::string_view type) {
  return has_step_in(part, part.path(), type);
}

}  // namespace checkpoint
