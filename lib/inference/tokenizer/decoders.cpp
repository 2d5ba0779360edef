#include "base/text.h"
#include "inference/tokenizer/pattern.h"
#include "inference/tokenizer/refusals.h"
#include "inference/tokenizer/stages.h"
#include "inference/tokenizer/unicode.h"

namespace checkpoint {
namespace {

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
