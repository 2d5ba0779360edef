#include "checks/tokenizer_class.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/findings.h"
#include "base/text.h"
#include "checks/tokenizer_file.h"

namespace checkpoint {
namespace {

// Classes are named here without "Tokenizer" or "TokenizerFast" at their end.
constexpr std::string_view kGenericClass = "TokenizersBackend";
constexpr std::string_view kGenericAliases = "Bloom PreTrained PythonBackend";
constexpr std::string_view kAllClasses =
    "Albert Auto Bart Barthez Bartpho Basic Bert BertGeneration BertJapanese Bertweet BigBird "
    "BioGpt Blenderbot BlenderbotSmall Bloom ByT5 CLIP CTRL Camembert Canine Character Clvp "
    "CodeGen CodeLlama Cohere ConvBert Cpm CpmAnt DPRContextEncoder DPRQuestionEncoder DPRReader "
    "Deberta DebertaV2 Dia DistilBert Esm Esmc FNet FSMT FastSpeech2Conformer Flaubert Funnel "
    "GPT2 GPTNeoX GPTNeoXJapanese GPTSw3 Gemma Herbert LED Lasr LayoutLMv2 LayoutLMv3 LayoutXLM "
    "Llama Luke Lxmert M2M100 MBart MBart50 MLuke MPNet Marian MarkupLM Mecab Mgpstr "
    "MistralCommonBackend MobileBert Mvp MyT5 Nllb Nougat OpenAIGPT PLBart Parakeet Pegasus "
    "Perceiver Phobert Pop2Piano PreTrained ProphetNet PythonBackend Qwen2 Qwen3_5 Rag Reformer "
    "RemBert RoCBert RoFormer Roberta SeamlessM4T SentencePieceBackend Siglip Siglip2 "
    "Speech2Text SpeechT5 Splinter SqueezeBert T5 Tapas Tipsv2 TokenizersBackend Udop VideoPrism "
    "Vits Wav2Vec2CTC Wav2Vec2PhonemeCTC Whisper Wordpiece XGLM XLM XLMRoberta XLNet";

struct ClassSteps {
  std::string_view name;
  std::optional<Spelling> imposes;
  std::string_view default_end;
};

constexpr auto kClassSteps = std::to_array<ClassSteps>({
    {kGenericClass},
    {"CodeLlama", Spelling::kSentencePiece, "</s>"},
    {"Gemma", Spelling::kSentencePiece, "<eos>"},
    {"Llama", Spelling::kSentencePiece, "</s>"},
    {"Cohere", Spelling::kByteLevel, "<|END_OF_TURN_TOKEN|>"},
    {"GPT2", Spelling::kByteLevel, "<|endoftext|>"},
    {"GPTNeoX", Spelling::kByteLevel, "<|endoftext|>"},
    {"Qwen2", Spelling::kByteLevel, "<|endoftext|>"},
    {"Qwen3_5", Spelling::kByteLevel, "<|endoftext|>"},
});

struct UsualClass {
  std::string_view model_types;
  std::string_view name;            // empty if transformers has none for them
  bool overrules_settings = false;  // unless they have an auto_map
};

constexpr auto kUsualClasses = std::to_array<UsualClass>({
    {"deepseek_v41 flint gemma4 gemma4_text gemma4_unified gemma4_unified_text glm5_next "
     "glm_moe_dsa "
     "gpt_oss llama minimax_m3_vl muse_glimmer qwen4_exp_text"},
    {"deepseek_v4 glm4_moe minimax_m2 ministral ministral3 mistral mistral3", kGenericClass, true},
    {"qwen2", "Qwen2", true},
    {"qwen3 qwen3_moe qwen3_vl qwen3_vl_moe", "Qwen2"},
    {"qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen4_exp", "Qwen3_5", true},
    {"qwen3_5_text", "Qwen3_5"},
});

// Each setting is an argument of the class's constructor, which refuses the names of its methods.
constexpr std::string_view kTokenizerMethods =
    "add_special_tokens add_tokens apply_chat_template batch_decode clean_up_tokenization "
    "convert_added_tokens convert_ids_to_tokens convert_to_native_format convert_tokens_to_ids "
    "convert_tokens_to_string decode encode encode_message_with_chat_template from_pretrained "
    "get_added_vocab get_chat_template get_response_parser get_special_tokens_mask get_vocab "
    "num_special_tokens_to_add pad parse_response push_to_hub register_for_auto_class "
    "save_chat_templates save_pretrained save_vocabulary set_truncation_and_padding tokenize "
    "train_new_from_iterator update_post_processor";

bool lists_word(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

std::string class_stem(std::string name) {
  for (const std::string_view end : {"Fast", "Tokenizer"}) {
    if (name.ends_with(end)) name.resize(name.size() - end.size());
  }
  return name;
}

void report_setting(Report& report, const Json& value, std::string_view complaint,
                    std::string detail, const Fix& fix) {
  add(report, code::kJsonValue,
      {.message = fmt::format("{}: {} {}", value.file(), value.path(), complaint),
       .details = {std::move(detail)},
       .files = {value.file()},
       .fix = fix});
}

// Either kind of vocabulary may have a few tokens that begin with the other's space.
std::optional<Spelling> spelling_of(const TokenizerJson& tokenizer) {
  const auto words = [&](std::string_view space) {
    return std::ranges::count_if(tokenizer.vocabulary, [&](const TokenizerJson::Token& token) {
      return token.spelling.starts_with(space);
    });
  };
  const auto lead = words("\u0120") - words("\u2581");
  if (lead == 0) return std::nullopt;
  return lead > 0 ? Spelling::kByteLevel : Spelling::kSentencePiece;
}

std::string_view spelling_name(Spelling spelling) {
  return spelling == Spelling::kByteLevel ? "byte-level" : "SentencePiece";
}

// Those of the file's parts that do not go between plain text and this spelling.
std::vector<std::string> unfit_parts(const Json& file, Spelling spelling) {
  const auto encodes = [&](std::string_view type) {
    return has_tokenizer_step(file["normalizer"], type) ||
           has_tokenizer_step(file["pre_tokenizer"], type);
  };
  const auto decodes = [&](std::string_view type) {
    return has_tokenizer_step(file["decoder"], type);
  };
  const auto fits = [&](const auto& has) {
    return spelling == Spelling::kByteLevel ? has("ByteLevel") : has("Metaspace") || has("Replace");
  };
  std::vector<std::string> parts;
  if (!fits(encodes)) parts.emplace_back("pre_tokenizer");
  if (!fits(decodes)) parts.emplace_back("decoder");
  return parts;
}

constexpr const char* kGarbledText =
    "FreeToken would read or write other text, for instance without its spaces.";

void report_unfit_class(const TokenizerClass& chosen, Spelling imposed, Spelling spelling,
                        const std::string& file, Report& report) {
  const std::string effect = fmt::format("puts {} steps around the {} vocabulary",
                                         spelling_name(imposed), spelling_name(spelling));
  if (chosen.named_by) {
    return report_setting(
        report, chosen.named_by,
        fmt::format("is {}, which {} of tokenizer.json", chosen.named_by.shown(), effect),
        kGarbledText, R"(set tokenizer_class to "PreTrainedTokenizerFast")");
  }
  add(report, code::kTokenizerDamaged,
      {.message = fmt::format("{}: for this model_type transformers uses {}Tokenizer, which {}",
                              file, chosen.name, effect),
       .details = {kGarbledText},
       .files = {file},
       .fix = "copy the tokenizer's files from the model's own release"});
}

}  // namespace

void check_tokenizer_options(const Json& settings, Report& report) {
  const auto refuse = [&](const Json& value, std::string_view complaint) {
    report_setting(report, value, complaint,
                   "transformers cannot load the tokenizer, so FreeToken would not start.",
                   "remove that key");
  };
  for (const Json& value : settings.members()) {
    const std::string_view key = value.key();
    if (lists_word(kTokenizerMethods, key)) {
      refuse(value, "is no setting, but the name of a tokenizer's method");
    } else if (lists_word("padding_side truncation_side", key) &&
               !(value.is_text() && lists_word("left right", value.text()))) {
      refuse(value, fmt::format(R"(is {}, but must be "left" or "right")", value.shown()));
    } else if (lists_word("additional_special_tokens extra_special_tokens", key) &&
               value.truthy() && !value.is_array() && !value.is_object()) {
      refuse(value, fmt::format("is {}, but must be a list or an object", value.shown()));
    }
  }
}

Json own_tokenizer_classes(const Json& settings) {
  const Json classes = settings["auto_map"];
  if (!classes.is_absent() && !classes) classes.reject("an object, or left out");
  return classes.is_array() ? classes : classes["AutoTokenizer"];
}

TokenizerClass choose_tokenizer_class(const Json& settings,
                                      const std::optional<ModelConfig>& config, Report& report) {
  const Json own = own_tokenizer_classes(settings);
  const auto* usual = std::ranges::find_if(kUsualClasses, [&](const UsualClass& each) {
    return config && lists_word(each.model_types, config->model_type);
  });
  if (!config || usual == kUsualClasses.end()) return {};
  const Json in_settings = settings["tokenizer_class"];
  if (own && usual->name.empty() && !lists_word(kAllClasses, class_stem(in_settings.text_or("")))) {
    report_setting(
        report, own, "names the only code that has the tokenizer's class",
        "FreeToken does not let transformers run it, and so would not start.",
        R"(if tokenizer.json is the whole tokenizer, remove auto_map and set tokenizer_class to "PreTrainedTokenizerFast")");
    return {.needs_own_code = true};
  }
  Json named = in_settings.or_else(config->root["tokenizer_class"]);
  if (usual->overrules_settings && !own) named = {};
  std::string name = named ? class_stem(named.text()) : std::string(usual->name);
  if (!lists_word(kAllClasses, name) || lists_word(kGenericAliases, name)) name = kGenericClass;
  const auto* steps = std::ranges::find(kClassSteps, std::string_view(name), &ClassSteps::name);
  if (steps == kClassSteps.end()) return {};
  return {name, steps->imposes, steps->default_end, named};
}

void check_tokenizer_steps(const TokenizerJson& tokenizer, const TokenizerClass& chosen,
                           Report& report) {
  const std::optional<Spelling> spelling = spelling_of(tokenizer);
  if (chosen.name.empty() || !spelling || chosen.imposes == spelling) return;
  const std::string& file = tokenizer.settings.file();
  if (chosen.imposes) report_unfit_class(chosen, *chosen.imposes, *spelling, file, report);
  // Once a wrong class is corrected, the file's own steps count.
  const std::vector<std::string> parts = unfit_parts(tokenizer.settings, *spelling);
  if (parts.empty()) return;
  add(report, code::kTokenizerDamaged,
      {.message = fmt::format(
           "{} has a {} vocabulary, but no {} step in its {}", file, spelling_name(*spelling),
           spelling == Spelling::kByteLevel ? "ByteLevel" : "Metaspace or Replace",
           joined(parts, " or ")),
       .details = {kGarbledText,
                   "transformers saves such a file after loading it with a wrong tokenizer_class."},
       .files = {file},
       .fix = "copy tokenizer.json from the model that this one was tuned from"});
}

}  // namespace checkpoint
