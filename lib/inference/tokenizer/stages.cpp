#include "inference/tokenizer/stages.h"
#include "base/limits.h"
#include "base/text.h"
#include "inference/tokenizer/pattern.h"
#include "inference/tokenizer/refusals.h"
#include "inference/tokenizer/unicode.h"

namespace checkpoint {
namespace {

// GPT-2's words. A ByteLevel step implies this pattern; the file does not spell it out.
constexpr std::string_view kByteLevelWords =
    R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What becomes of a delimiter: it is a word, is dropped, or joins the text before or after it.
enum class Delimiter { kAlone, kDropped, kEndsWord, kStartsWord };

struct Cut {
  Delimiter delimiter = Delimiter::kAlone;
  bool is_inverted = false;  // the delimiters are the gaps between the matches
};

TextPieces cut_pieces(const TextPieces& pieces, const Pattern& pattern, Cut how) {
  TextPieces words;
  for (const TextPiece& piece : pieces) {
    bool follows_delimiter = false;
    for (const auto& [text, is_match] : pattern.cut(piece.text)) {
      const bool is_delimiter = is_match != how.is_inverted;
      if (is_delimiter && how.delimiter == Delimiter::kDropped) continue;
      const bool is_start = text.data() == piece.text.data();
      const Delimiter joining = is_delimiter ? Delimiter::kEndsWord : Delimiter::kStartsWord;
      if (how.delimiter == joining && !is_start && is_delimiter != follows_delimiter) {
        words.back().text += text;
      } else {
        words.push_back({std::string(text), piece.is_first && is_start});
      }
      follows_delimiter = is_delimiter;
    }
  }
  return words;
}

PreTokenizer cutting(Pattern pattern, Cut how) {
  return [pattern = std::move(pattern), how](const TextPieces& pieces) {
    return cut_pieces(pieces, pattern, how);
  };
}

Delimiter read_delimiter(const Json& setting) {
  const std::string behavior = setting.text();
  if (behavior == "Isolated") return Delimiter::kAlone;
  if (behavior == "Removed") return Delimiter::kDropped;
  if (behavior == "MergedWithPrevious") return Delimiter::kEndsWord;
  if (behavior == "MergedWithNext") return Delimiter::kStartsWord;
  fail_unsupported_tokenizer(setting, behavior);
}

PreTokenizer make_split(const Json& setting) {
  const Pattern pattern = Pattern::from_json(setting["pattern"]);
  return cutting(pattern, {read_delimiter(setting["behavior"]), setting["invert"].flag_or(false)});
}

PreTokenizer make_byte_level(const Json& setting) {
  const bool adds_space = setting["add_prefix_space"].flag_or(true);
  const bool cuts = setting["use_regex"].flag_or(true);
  return [=, words = Pattern::expression(kByteLevelWords, setting)](TextPieces pieces) {
    for (TextPiece& piece : pieces) {
      if (adds_space && !piece.text.starts_with(' ')) piece.text.insert(0, " ");
    }
    if (cuts) pieces = cut_pieces(pieces, words, {Delimiter::kAlone});
    for (TextPiece& piece : pieces) {
      piece.text = to_byte_alphabet(piece.text);
      enforce_text_size(piece.text.size(), setting);
    }
    return pieces;
  };
}

PreTokenizer make_metaspace(const Json& setting) {
  const Metaspace metaspace(setting);
  const Pattern space = Pattern::literal(" ", setting);
  const Pattern mark = Pattern::literal(metaspace.mark, setting);
  return [=, cuts = setting["split"].flag_or(true)](TextPieces pieces) {
    for (TextPiece& piece : pieces) {
      piece.text = space.replace(piece.text, metaspace.mark);
      const bool wants_mark = metaspace.prefix == Metaspace::Prefix::kAlways ||
                              (metaspace.prefix == Metaspace::Prefix::kFirst && piece.is_first);
      if (wants_mark && !piece.text.starts_with(metaspace.mark)) {
        piece.text.insert(0, metaspace.mark);
      }
    }
    return cuts ? cut_pieces(pieces, mark, {Delimiter::kStartsWord}) : pieces;
  };
}

void append_special(const Json& token, TokenIds& ids) {
  if (!token["ids"].is_array()) token["ids"].reject("a list");
  for (const Json& id : token["ids"].elements()) {
    limit::enforce(id.integer(), limit::kDimension, id.path(), id.file());
    ids.push_back(static_cast<std::uint32_t>(id.integer()));
  }
  enforce_text_size(ids.size(), token);
}

PostProcessor make_template(const Json& setting) {
  TokenIds before;
  TokenIds after;
  int texts = 0;
  for (const Json& item : setting["single"].elements()) {
    if (item["Sequence"]) {
      ++texts;
    } else {
      append_special(setting["special_tokens"][item["SpecialToken"]["id"].text()],
                     texts == 0 ? before : after);
    }
  }
  if (texts != 1) fail_unsupported_tokenizer(setting["single"], "not a frame around one text");
  return [before, after](TokenIds ids) {
    ids.insert(ids.begin(), before.begin(), before.end());
    ids.insert(ids.end(), after.begin(), after.end());
    return ids;
  };
}

Spellings decode_byte_level(const Spellings& tokens) {
  std::string bytes;
  // An added token need not be spelled in the byte alphabet, and is then kept as it is.
  for (const std::string& token : tokens) bytes += from_byte_alphabet(token).value_or(token);
  return {with_valid_utf8(bytes)};
}

// Whether the token stands for one byte, as <0x0A> does.
bool is_byte_token(std::string_view token) {
  return token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
         is_hex(lowercase(token.substr(3, 2)), 2);
}

Spellings decode_byte_tokens(const Spellings& tokens) {
  Spellings decoded;
  for (auto token = tokens.begin(); token != tokens.end();) {
    std::string run;
    for (; token != tokens.end() && is_byte_token(*token); ++token) {
      run += static_cast<char>(std::stoi(token->substr(3, 2), nullptr, 16));
    }
    if (run.empty()) {
      decoded.push_back(*token++);
    } else if (is_utf8(run)) {
      decoded.push_back(run);
    } else {
      decoded.insert(decoded.end(), run.size(), std::string(kReplacementCharacter));
    }
  }
  return decoded;
}

Decoder make_replace(const Json& setting) {
  return [pattern = Pattern::from_json(setting["pattern"]),
          content = setting["content"].text()](Spellings tokens) {
    for (std::string& token : tokens) token = pattern.replace(token, content);
    return tokens;
  };
}

Decoder make_strip(const Json& setting) {
  const std::string mark = setting["content"].text();
  if (mark.empty()) setting["content"].reject("one character");
  return [mark, leading = setting["start"].integer(),
          trailing = setting["stop"].integer()](Spellings tokens) {
    for (std::string& token : tokens) {
      std::string_view rest = token;
      for (auto left = leading; left > 0 && rest.starts_with(mark); --left) {
        rest.remove_prefix(mark.size());
      }
      for (auto left = trailing; left > 0 && rest.ends_with(mark); --left) {
        rest.remove_suffix(mark.size());
      }
      token = std::string(rest);
    }
    return tokens;
  };
}

Decoder make_metaspace_decoder(const Json& setting) {
  const Metaspace metaspace(setting);
  const bool has_prefix = metaspace.prefix != Metaspace::Prefix::kNever;
  return [has_prefix, mark = Pattern::literal(metaspace.mark, setting)](Spellings tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      tokens[i] = mark.replace(tokens[i], i == 0 && has_prefix ? "" : " ");
    }
    return tokens;
  };
}

Decoder joining(std::string_view separator) {
  return [separator](const Spellings& tokens) { return Spellings{joined(tokens, separator)}; };
}

}  // namespace

Normalizer make_normalizer(const Json& setting) {
  if (!setting) return std::identity();
  const std::string type = setting["type"].text();
  if (type == "Sequence") return make_sequence(setting["normalizers"], make_normalizer);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const NormalForm form{.composed = type.ends_with('C'), .compatible = type.starts_with("NFK")};
    return [form](const std::string& text) { return to_normal_form(text, form); };
  }
  if (type == "Prepend") {
    return [prefix = setting["prepend"].text()](const std::string& text) {
      return text.empty() ? text : prefix + text;
    };
  }
  if (type == "Replace") {
    return [pattern = Pattern::from_json(setting["pattern"]), content = setting["content"].text()](
               const std::string& text) { return pattern.replace(text, content); };
  }
  fail_unsupported_tokenizer(setting["type"], type);
}

Metaspace::Metaspace(const Json& setting) : mark(setting["replacement"].text()) {
  if (mark.empty() || first_character(mark).bytes != mark.size()) {
    setting["replacement"].reject("one character");
  }
  // Older files have only add_prefix_space.
  const std::string scheme = setting["prepend_scheme"].text_or(
      setting["add_prefix_space"].flag_or(true) ? "always" : "never");
  if (scheme == "first") {
    prefix = Prefix::kFirst;
  } else if (scheme == "never") {
    prefix = Prefix::kNever;
  } else if (scheme != "always") {
    fail_unsupported_tokenizer(setting["prepend_scheme"], scheme);
  }
}

PreTokenizer make_pre_tokenizer(const Json& setting) {
  if (!setting) return std::identity();
  const std::string type = setting["type"].text();
  if (type == "Sequence") return make_sequence(setting["pretokenizers"], make_pre_tokenizer);
  if (type == "Split") return make_split(setting);
  if (type == "ByteLevel") return make_byte_level(setting);
  if (type == "Metaspace") return make_metaspace(setting);
  if (type == "Digits") {
    const bool singly = setting["individual_digits"].flag_or(false);
    return cutting(Pattern::expression(singly ? R"(\p{N})" : R"(\p{N}+)", setting),
                   {Delimiter::kAlone});
  }
  fail_unsupported_tokenizer(setting["type"], type);
}

PostProcessor make_post_processor(const Json& setting) {
  if (!setting) return std::identity();
  const std::string type = setting["type"].text();
  if (type == "Sequence") return make_sequence(setting["processors"], make_post_processor);
  if (type == "TemplateProcessing") return make_template(setting);
  if (type == "ByteLevel") return std::identity();  // it only moves offsets, which we do not keep
  fail_unsupported_tokenizer(setting["type"], type);
}

Decoder make_decoder(const Json& setting) {
  if (!setting) return joining(" ");
  const std::string type = setting["type"].text();
  if (type == "Sequence") return make_sequence(setting["decoders"], make_decoder);
  if (type == "ByteLevel") return decode_byte_level;
  if (type == "ByteFallback") return decode_byte_tokens;
  if (type == "Fuse") return joining("");
  if (type == "Replace") return make_replace(setting);
  if (type == "Strip") return make_strip(setting);
  if (type == "Metaspace") return make_metaspace_decoder(setting);
  fail_unsupported_tokenizer(setting["type"], type);
}

}  // namespace checkpoint
