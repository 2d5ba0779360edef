#include "inference/tokenizer/pattern.h"
#include "inference/tokenizer/refusals.h"
#include "inference/tokenizer/stages.h"
#include "inference/tokenizer/unicode.h"

namespace checkpoint {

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

}  // namespace checkpoint
