// Tokens such as <|im_start|> that are found in the text as they are, ahead of the model.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "inference/tokenizer/stages.h"

namespace checkpoint {

struct AddedToken {
  std::string spelling;  // after the normalizer, if it is sought in normalized text
  std::uint32_t id = 0;
  bool is_special = false;
  bool is_normalized = false;
  bool is_whole_word = false;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

class AddedTokens {
 public:
  using OnToken = std::function<void(std::uint32_t)>;
  using OnText = std::function<void(const TextPiece&)>;

  AddedTokens(const Json& settings, const Bpe& model, const Normalizer& normalize);

  // Both hand over, in order, the tokens in `piece` and the text between them, which is not empty.
  void cut_raw(const TextPiece& piece, const OnToken& on_token, const OnText& on_text) const;
  void cut_normalized(const TextPiece& piece, const OnToken& on_token, const OnText& on_text) const;

  [[nodiscard]] const AddedToken* find(std::uint32_t id) const;

 private:
  std::map<std::uint32_t, AddedToken> by_id_;
  std::vector<AddedToken> raw_;  // both longest first
  std::vector<AddedToken> normalized_;
};

}  // namespace checkpoint
