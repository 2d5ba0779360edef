#include "inference/tokenizer/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/findings.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/tokenizer_json.h"
#include "inference/tokenizer/added_tokens.h"
#include "inference/tokenizer/bpe.h"
#include "inference/tokenizer/refusals.h"
#include "inference/tokenizer/stages.h"
#include "inference/tokenizer/unicode.h"
#include "io/files.h"

namespace checkpoint {
namespace {

Bpe make_plain_bpe(const TokenizerJson& tokenizer) {
  const Json model = tokenizer.settings["model"];
  if (tokenizer.model_type != "BPE")
    fail_unsupported_tokenizer(model["type"], tokenizer.model_type);
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    if (model[key].truthy()) fail_unsupported_tokenizer(model[key], "set");
  }
  return {model, tokenizer.vocabulary, tokenizer.merges};
}

// Gemma 4 talks nonsense unless a text begins with <bos>. Yet the files of its chat models do not
// ask for one, because their template writes it.
std::optional<std::uint32_t> required_first_token(const AddedTokens& added) {
  const AddedToken* first = added.find("<bos>");
  const bool is_gemma = first != nullptr && added.find("<|turn>") != nullptr;
  return is_gemma ? std::optional(first->id) : std::nullopt;
}

// What is left of a token's text without its case, its marks and the white space around it. A token
// that would vanish keeps its text, except that all runs of ASCII blanks count as one space.
std::string folded_text(const std::string& text) {
  std::string plain;
  for (const char c : without_case_or_marks(text)) {
    const bool is_blank = c == ' ' || c == '\t' || c == '\r' || c == '\n';
    if (!is_blank || !plain.ends_with(' ')) plain += is_blank ? ' ' : c;
  }
  if (plain == " ") return plain;
  // The engine protects a lone space by writing it as this private character, and so changes a
  // real one into a space too.
  constexpr std::string_view kStandIn = "\uE000";
  plain = std::string(without_leading_space(without_trailing_space(plain)));
  for (std::size_t at = plain.find(kStandIn); at != std::string::npos;
       at = plain.find(kStandIn, at))
    plain.replace(at, kStandIn.size(), " ");
  return plain.empty() ? text : plain;
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const Json& settings, Bpe model)
      : bpe(std::move(model)),
        normalize(make_normalizer(settings["normalizer"])),
        pre_tokenize(make_pre_tokenizer(settings["pre_tokenizer"])),
        post_process(make_post_processor(settings["post_processor"])),
        decode(make_decoder(settings["decoder"])),
        added(settings["added_tokens"], bpe, normalize),
        first_token(required_first_token(added)) {}

  Bpe bpe;
  Normalizer normalize;
  PreTokenizer pre_tokenize;
  PostProcessor post_process;
  Decoder decode;
  AddedTokens added;
  std::optional<std::uint32_t> first_token;
};

Tokenizer Tokenizer::load(ReadOnlyFileSystem& fs, const Path& folder) {
  const Path path = folder / "tokenizer.json";
  if (!fs.info(path, Links::kFollow).exists()) {
    fail(code::kTokenizerMissing,
         {.message = fmt::format("{} has no tokenizer.json", folder),
          .files = {path},
          .fix = "copy it from the model's download, or give token ids with --tokens"});
  }
  return parse(read_file(fs, path, limit::kJsonBytes), path);
}

Tokenizer Tokenizer::parse(std::string_view text, const std::string& file) {
  const TokenizerJson tokenizer = parse_tokenizer_json(text, file);
  return Tokenizer(std::make_shared<Parts>(tokenizer.settings, make_plain_bpe(tokenizer)));
}

std::vector<std::uint32_t> Tokenizer::encode(std::string_view text) const {
  if (!is_utf8(text)) {
    fail(code::kUsageInvalid,
         {.message = "the text to tokenize is not valid UTF-8", .fix = "give it in UTF-8"});
  }
  TokenIds ids;
  const auto on_token = [&](std::uint32_t id) { ids.push_back(id); };
  const auto on_normalized = [&](const TextPiece& piece) {
    for (const TextPiece& word : parts_->pre_tokenize({piece})) parts_->bpe.encode(word.text, ids);
  };
  const auto on_raw = [&](const TextPiece& piece) {
    parts_->added.cut_normalized({parts_->normalize(piece.text), piece.is_first}, on_token,
                                 on_normalized);
  };
  parts_->added.cut_raw({.text = std::string(text), .is_first = true}, on_token, on_raw);
  ids = parts_->post_process(std::move(ids));
  const std::optional<std::uint32_t> first = parts_->first_token;
  if (first && (ids.empty() || ids.front() != *first)) ids.insert(ids.begin(), *first);
  return ids;
}

std::string Tokenizer::decode(std::span<const std::uint32_t> ids) const {
  Spellings spellings;
  for (const std::uint32_t id : ids) {
    if (const AddedToken* added = parts_->added.find(id)) {
      if (!added->is_special) spellings.push_back(added->spelling);
    } else if (const auto spelling = parts_->bpe.spelling(id)) {
      spellings.emplace_back(*spelling);
    }
  }
  return joined(parts_->decode(std::move(spellings)), "");
}

std::vector<std::uint32_t> Tokenizer::folded_ids() const {
  const std::size_t size = std::max(parts_->bpe.size(), parts_->added.id_count());
  TokenIds folded;
  folded.reserve(size);
  std::unordered_map<std::string, std::uint32_t> numbers(size);
  for (std::uint32_t id = 0; id < size; ++id) {
    const AddedToken* added = parts_->added.find(id);
    const std::string spelling(added != nullptr ? added->spelling
                                                : parts_->bpe.spelling(id).value_or(""));
    const std::string text = joined(parts_->decode({spelling}), "");
    // All the pieces of characters decode to U+FFFD, and only their spellings tell them apart.
    const bool is_whole = text.find(kReplacementCharacter) == std::string::npos;
    const auto next = static_cast<std::uint32_t>(numbers.size());
    folded.push_back(
        numbers.try_emplace(is_whole ? folded_text(text) : spelling, next).first->second);
  }
  return folded;
}

}  // namespace checkpoint
