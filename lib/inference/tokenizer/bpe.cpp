#include "inference/tokenizer/bpe.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <queue>
#include <string>

#include "inference/tokenizer/unicode.h"

namespace checkpoint {
namespace {

constexpr std::uint32_t kAbsorbed = std::numeric_limits<std::uint32_t>::max();

std::uint64_t pair_key(std::uint32_t left, std::uint32_t right) {
  return std::uint64_t{left} << 32 | right;
}

// Finds the last item with this key, or returns null. If a file lists a key twice, the last counts.
template <typename Item, typename Key>
const Item* last_with(const std::vector<Item>& sorted, Key Item::*field, Key key) {
  const auto after = std::ranges::upper_bound(sorted, key, {}, field);
  return after == sorted.begin() || after[-1].*field != key ? nullptr : &after[-1];
}

}  // namespace

Bpe::Bpe(const Json& settings, std::span<const Entry> vocabulary, std::span<const Pair> merges)
    : fuses_unknown_(settings["fuse_unk"].flag_or(false)),
      falls_back_to_bytes_(settings["byte_fallback"].flag_or(false)),
      prefers_whole_words_(settings["ignore_merges"].flag_or(false)) {
  keep_vocabulary(vocabulary);
  // Files with every byte in the vocabulary may name an unknown token that they do not have.
  if (const Json unknown = settings["unk_token"]) unknown_ = id(unknown.text());
  merges_.reserve(merges.size());
  std::uint32_t rank = 0;
  std::string whole;
  for (const auto& [left, right] : merges) {
    whole.assign(left).append(right);
    const std::uint64_t key = pair_key(merged_id(left, settings), merged_id(right, settings));
    merges_.push_back({key, rank++, merged_id(whole, settings)});
  }
  std::ranges::stable_sort(merges_, {}, &Merge::pair);
}

void Bpe::keep_vocabulary(std::span<const Entry> vocabulary) {
  for (const Entry& entry : vocabulary) {
    string_pool_.insert(string_pool_.end(), entry.spelling.begin(), entry.spelling.end());
  }
  entries_.reserve(vocabulary.size());
  const char* next = string_pool_.data();
  for (const Entry& entry : vocabulary) {
    entries_.push_back({{next, entry.spelling.size()}, entry.id});
    next += entry.spelling.size();
  }
  std::ranges::stable_sort(entries_, {}, &Entry::id);
  slots_.resize(std::bit_ceil(3 * entries_.size() + 1));
  std::uint32_t place = 0;
  for (const Entry& entry : entries_) slots_[slot_of(entry.spelling)] = ++place;
}

std::size_t Bpe::slot_of(std::string_view spelling) const {
  for (std::size_t slot = std::hash<std::string_view>()(spelling);; ++slot) {
    slot &= slots_.size() - 1;
    if (slots_[slot] == 0 || entries_[slots_[slot] - 1].spelling == spelling) return slot;
  }
}

std::optional<std::uint32_t> Bpe::id(std::string_view spelling) const {
  const std::uint32_t place = slots_[slot_of(spelling)];
  return place == 0 ? std::nullopt : std::optional(entries_[place - 1].id);
}

std::optional<std::string_view> Bpe::spelling(std::uint32_t id) const {
  const Entry* found = last_with(entries_, &Entry::id, id);
  return found == nullptr ? std::nullopt : std::optional(found->spelling);
}

std::uint32_t Bpe::merged_id(std::string_view spelling, const Json& settings) const {
  if (const auto found = id(spelling)) return *found;
  fail_unknown_merge(settings.file(), spelling);
}

const Bpe::Merge* Bpe::merge_of(std::uint32_t left, std::uint32_t right) const {
  return last_with(merges_, &Merge::pair, pair_key(left, right));
}

bool Bpe::spell_bytes(std::string_view character, TokenIds& ids) const {
  TokenIds bytes;
  for (const char byte : character) {
    const auto found = id(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
    if (!found) return false;
    bytes.push_back(*found);
  }
  ids.insert(ids.end(), bytes.begin(), bytes.end());
  return true;
}

TokenIds Bpe::spell_characters(std::string_view word) const {
  TokenIds ids;
  bool after_unknown = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).bytes);
    word.remove_prefix(character.size());
    const auto found = id(character);
    if (found) ids.push_back(*found);
    const bool is_unknown = !found && !(falls_back_to_bytes_ && spell_bytes(character, ids));
    if (is_unknown && unknown_ && !(fuses_unknown_ && after_unknown)) ids.push_back(*unknown_);
    after_unknown = is_unknown;
  }
  return ids;
}

// The symbols form a linked list and the possible merges a heap, so the time is O(n log n). That
// matters because a SentencePiece-style tokenizer passes a whole text as one word.
void Bpe::encode(std::string_view word, TokenIds& ids) const {
  if (const auto whole = prefers_whole_words_ ? id(word) : std::nullopt) {
    ids.push_back(*whole);
    return;
  }
  TokenIds symbols = spell_characters(word);
  const std::size_t end = symbols.size();
  std::vector<std::size_t> next(end);
  std::vector<std::size_t> previous(end);
  for (std::size_t at = 0; at < end; ++at) {
    next[at] = at + 1;
    previous[at] = at == 0 ? end : at - 1;
  }
  const auto merge_at = [&](std::size_t at) {
    return at == end || next[at] == end ? nullptr : merge_of(symbols[at], symbols[next[at]]);
  };
  using Candidate = std::pair<std::uint32_t, std::size_t>;  // rank, then position
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](std::size_t at) {
    if (const Merge* merge = merge_at(at)) candidates.emplace(merge->rank, at);
  };
  for (std::size_t at = 0; at < end; ++at) consider(at);

  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank)
      continue;  // an earlier merge has changed this pair
    symbols[at] = merge->result;
    symbols[next[at]] = kAbsorbed;
    next[at] = next[next[at]];
    if (next[at] != end) previous[next[at]] = at;
    consider(previous[at]);
    consider(at);
  }
  for (std::size_t at = 0; at != end; at = next[at]) ids.push_back(symbols[at]);
}

}  // namespace checkpoint
