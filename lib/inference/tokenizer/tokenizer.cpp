#include "inference/tokenizer/tokenizer.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "base/text.h"
#include "inference/tokenizer/added_tokens.h"
#include "inference/tokenizer/document.h"
#include "inference/tokenizer/stages.h"
#include "io/files.h"

namespace checkpoint {

struct Tokenizer::Parts {
  Parts(const Json& settings, Bpe model)
      : bpe(std::move(model)),
        normalize(make_normalizer(settings["normalizer"])),
        pre_tokenize(make_pre_tokenizer(settings["pre_tokenizer"])),
        post_process(make_post_processor(settings["post_processor"])),
        decode(make_decoder(settings["decoder"])),
        added(settings["added_tokens"], bpe, normalize) {}

  Bpe bpe;
  Normalizer normalize;
  PreTokenizer pre_tokenize;
  PostProcessor post_process;
  Decoder decode;
  AddedTokens added;
};

Tokenizer Tokenizer::load(ReadOnlyFileSystem& fs, const Path& folder) {
  const Path path = folder / "tokenizer.json";
  if (!fs.info(path, Links::kFollow).exists()) {
    fail(code::kTokenizerMissing,
         {.message = fmt::format("{} has no tokenizer.json", folder.string()),
          .files = {path},
          .fix = "copy it from the model's download, or give token ids with --tokens"});
  }
  return parse(read_file(fs, path, limit::kJsonBytes), path);
}

Tokenizer Tokenizer::parse(std::string_view text, const std::string& file) {
  TokenizerDocument document = parse_tokenizer_document(text, file);
  return Tokenizer(std::make_shared<Parts>(document.settings, std::move(document.model)));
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
  return parts_->post_process(std::move(ids));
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

}  // namespace checkpoint
