// Byte-pair encoding of one word.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/json.h"

namespace checkpoint {

using TokenIds = std::vector<std::uint32_t>;

class Bpe {
 public:
  struct Entry {
    std::string_view spelling;
    std::uint32_t id = 0;
  };
  struct Pair {
    std::string_view left;
    std::string_view right;
  };

  // Copies what it needs. The earlier of two merges is applied first.
  Bpe(const Json& settings, std::span<const Entry> vocabulary, std::span<const Pair> merges);
  // The maps point into letters_, which a move keeps in place and a copy would not.
  Bpe(Bpe&&) = default;

  // Appends to `ids`.
  void encode(std::string_view word, TokenIds& ids) const;
  [[nodiscard]] std::optional<std::uint32_t> id(std::string_view spelling) const;
  [[nodiscard]] std::optional<std::string_view> spelling(std::uint32_t id) const;
  [[nodiscard]] std::size_t size() const { return ids_.size(); }

 private:
  struct Merge {
    std::uint32_t rank = 0;
    std::uint32_t result = 0;
  };

  void keep_vocabulary(std::span<const Entry> vocabulary);
  [[nodiscard]] std::uint32_t merged_id(std::string_view spelling, const Json& settings) const;
  [[nodiscard]] const Merge* merge_of(std::uint32_t left, std::uint32_t right) const;
  [[nodiscard]] bool spell_bytes(std::string_view character, TokenIds& ids) const;
  [[nodiscard]] TokenIds spell_characters(std::string_view word) const;

  std::vector<char> letters_;
  std::unordered_map<std::string_view, std::uint32_t> ids_;
  std::unordered_map<std::uint32_t, std::string_view> spellings_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::optional<std::uint32_t> unknown_;
  bool fuses_unknown_;
  bool falls_back_to_bytes_;
  bool prefers_whole_words_;
};

}  // namespace checkpoint
