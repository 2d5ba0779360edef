// Byte-pair encoding of one word.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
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
  // The entries point into letters_, which a move keeps in place and a copy would not.
  Bpe(Bpe&&) = default;

  // Appends to `ids`.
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
  // The slot that holds this spelling, or the free one where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view spelling) const;
  [[nodiscard]] std::uint32_t merged_id(std::string_view spelling, const Json& settings) const;
  [[nodiscard]] const Merge* merge_of(std::uint32_t left, std::uint32_t right) const;
  [[nodiscard]] bool spell_bytes(std::string_view character, TokenIds& ids) const;
  [[nodiscard]] TokenIds spell_characters(std::string_view word) const;

  // Flat, because filling node-based maps would take most of the time that loading does.
  std::vector<char> letters_;
  std::vector<Entry> entries_;        // by id
  std::vector<std::uint32_t> slots_;  // places in entries_, from 1, by the hash of their spelling
  std::vector<Merge> merges_;         // by pair
  std::optional<std::uint32_t> unknown_;
  bool fuses_unknown_;
  bool falls_back_to_bytes_;
  bool prefers_whole_words_;
};

}  // namespace checkpoint
