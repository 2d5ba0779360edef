// Byte-pair encoding of one word.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/tokenizer_json.h"

namespace checkpoint {

using TokenIds = std::vector<std::uint32_t>;

class Bpe {
 public:
  using Entry = TokenizerJson::Token;
  using Pair = TokenizerJson::Merge;

  // Copies the strings, so the arguments need not outlive it. `merges` is in order of priority.
  Bpe(const Json& settings, std::span<const Entry> vocabulary, std::span<const Pair> merges);
  // The entries point into string_pool_, which a move keeps in place and a copy would not.
  Bpe(Bpe&&) = default;

  // Appends the word's tokens to `ids`.
  void encode(std::string_view word, TokenIds& ids) const;
  [[nodiscard]] std::optional<std::uint32_t> id(std::string_view spelling) const;
  [[nodiscard]] std::optional<std::string_view> spelling(std::uint32_t id) const;
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  struct Merge {
    std::uint64_t pair = 0;
    std::uint32_t rank = 0;
    std::uint32_t result = 0;
  };

  void keep_vocabulary(std::span<const Entry> vocabulary);
  // The slot of the hash table that holds this spelling, or else the free slot where it would go.
  [[nodiscard]] std::size_t slot_of(std::string_view spelling) const;
  [[nodiscard]] std::uint32_t merged_id(std::string_view spelling, const Json& settings) const;
  [[nodiscard]] const Merge* merge_of(std::uint32_t left, std::uint32_t right) const;
  [[nodiscard]] bool spell_bytes(std::string_view character, TokenIds& ids) const;
  [[nodiscard]] TokenIds spell_characters(std::string_view word) const;

  // These are flat arrays, because filling node-based maps would take most of the loading time.
  std::vector<char> string_pool_;  // all spellings, one after the other
  std::vector<Entry> entries_;     // sorted by id
  // A hash table of spellings with linear probing. A slot holds an index into entries_ plus one, or
  // 0 if it is free.
  std::vector<std::uint32_t> slots_;
  std::vector<Merge> merges_;  // sorted by pair
  std::optional<std::uint32_t> unknown_;
  bool fuses_unknown_;
  bool falls_back_to_bytes_;
  bool prefers_whole_words_;
};

}  // namespace checkpoint
