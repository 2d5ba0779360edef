#include "base/limits.h"
#include "inference/tokenizer/refusals.h"
#include "inference/tokenizer/stages.h"

namespace checkpoint {
namespace {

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

}  // namespace

PostProcessor make_post_processor(const Json& setting) {
  if (!setting) return std::identity();
  const std::string type = setting["type"].text();
  if (type == "Sequence") return make_sequence(setting["processors"], make_post_processor);
  if (type == "TemplateProcessing") return make_template(setting);
  if (type == "ByteLevel") return std::identity();  // it only moves offsets, which we do not keep
  fail_unsupported_tokenizer(setting["type"], type);
}

}  // namespace checkpoint
