#include "inference/blocks/engram.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/floats.h"
#include "base/text.h"

namespace checkpoint::inference {
namespace {

__extension__ using Wide = unsigned __int128;

// The four 64-bit words into which NumPy's SeedSequence expands a seed.
std::array<std::uint64_t, 4> expand_seed(std::uint32_t seed) {
  const auto scramble = [](std::uint32_t value, std::uint32_t& key, std::uint32_t step) {
    value ^= key;
    key *= step;
    value *= key;
    return value ^ value >> 16;
  };
  constexpr std::uint32_t kMixStep = 0x931E8875;
  std::uint32_t key = 0x43B0D7E5;
  std::array<std::uint32_t, 4> pool = {seed};
  for (std::uint32_t& word : pool) word = scramble(word, key, kMixStep);
  for (const std::uint32_t& from : pool) {
    for (std::uint32_t& to : pool) {
      if (&to == &from) continue;
      to = 0xCA01F9DD * to - 0x4973F715 * scramble(from, key, kMixStep);
      to ^= to >> 16;
    }
  }
  key = 0x8B51F9DD;
  std::array<std::uint64_t, 4> words{};
  for (std::size_t half = 0; half < 8; ++half)
    words.at(half / 2) |= std::uint64_t{scramble(pool.at(half % 4), key, 0x58F38DED)}
                          << half % 2 * 32;
  return words;
}

// PCG64, in the XSL RR variant.
class Pcg64 {
 public:
  explicit Pcg64(const std::array<std::uint64_t, 4>& words)
      : increment_((Wide{words[2]} << 64 | words[3]) << 1 | 1),
        state_(increment_ + (Wide{words[0]} << 64 | words[1])) {
    next();
  }

  std::uint64_t next() {
    state_ = state_ * (Wide{0x2360ED051FC65DA4} << 64 | 0x4385DF649FCCF645) + increment_;
    return std::rotr(static_cast<std::uint64_t>(state_ >> 64 ^ state_),
                     static_cast<int>(state_ >> 122));
  }

 private:
  Wide increment_;
  Wide state_;
};

std::uint64_t prime_from(std::uint64_t number) {
  for (number = std::max<std::uint64_t>(number, 2);; ++number) {
    std::uint64_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (divisor * divisor > number) return number;
  }
}

}  // namespace

// Lemire's method: the high half of a product, drawn again where the low half would bias it.
std::vector<std::uint64_t> numpy_integers(std::uint32_t seed, std::uint64_t bound,
                                          std::size_t count) {
  Pcg64 random(expand_seed(seed));
  std::vector<std::uint64_t> values;
  while (values.size() < count) {
    const Wide product = Wide{random.next()} * bound;
    if (static_cast<std::uint64_t>(product) >= (0 - bound) % bound)
      values.push_back(static_cast<std::uint64_t>(product >> 64));
  }
  return values;
}

EngramHash::EngramHash(const Engram& engram, std::span<const std::uint32_t> folded)
    : engram_(engram), folded_(folded) {
  // Another version of Unicode could also cause this, so it does not count as damage.
  const std::uint64_t distinct = folded.empty() ? 0 : std::ranges::max(folded) + 1;
  if (distinct != engram.folded_vocabulary) {
    fail(code::kUnsupportedTokenizer,
         {.message = fmt::format("not checked: the tokenizer folds to {} tokens, and "
                                 "engram_compressed_vocab_size is {}. If the tokenizer is another "
                                 "model's, FreeToken will not start",
                                 with_commas(distinct), with_commas(engram.folded_vocabulary))});
  }
  // The multipliers are odd, and so small that a product with a token fits 63 bits.
  for (const std::uint64_t value : numpy_integers(static_cast<std::uint32_t>(engram.seed),
                                                  INT64_MAX / distinct / 2, engram.ngram_size)) {
    multipliers_.push_back(2 * value + 1);
  }
  std::uint64_t size = prime_from(engram.least_head_size);
  for (std::uint64_t head = 0; head < engram.earlier_heads; ++head) size = prime_from(size + 1);
  for (std::uint64_t rows = 0; head_sizes_.size() < (engram.ngram_size - 1) * engram.heads;) {
    head_sizes_.push_back(size);
    rows += std::exchange(size, prime_from(size + 1));
    if (rows <= engram.rows) continue;
    fail(code::kPleBadConstants,
         {.message = fmt::format("with this engram_vocab_size, the hash leaves the {} rows of {}",
                                 with_commas(engram.rows), engram.module),
          .files = {"config.json"},
          .fix = "restore config.json from where the model came"});
  }
}

std::vector<std::uint64_t> EngramHash::rows_for(std::span<const std::uint32_t> sequence) const {
  const auto term = [&](std::size_t back) {
    const std::uint64_t token =
        back < sequence.size() ? sequence[sequence.size() - 1 - back] : engram_.padding_token;
    // An embedding may have more rows than the tokenizer has tokens. No text gives those.
    return (token < folded_.size() ? folded_[token] : 0) * multipliers_[back];
  };
  std::vector<std::uint64_t> rows;
  std::uint64_t hash = term(0);
  std::uint64_t first_row = 0;
  for (std::size_t back = 1; back < engram_.ngram_size; ++back) {
    hash ^= term(back);
    for (std::size_t head = 0; head < engram_.heads; ++head) {
      const std::uint64_t size = head_sizes_[rows.size()];
      rows.push_back(first_row + hash % size);
      first_row += size;
    }
  }
  return rows;
}

EngramBlock::Rows::Rows(const EngramSource& source, const StoredTensor& tensor)
    : file(source.fs, source.tables.folder() / source.tables.file_of(tensor).name),
      offset(tensor.offset),
      width(tensor.shape->back()) {}

std::string EngramBlock::Rows::read(std::uint64_t row) {
  return file.read_text(offset + row * width, width);
}

EngramBlock::EngramBlock(ModelState& model, const Engram& engram, const EngramSource& source)
    : workspace_(model.workspace),
      engram_(engram),
      hidden_(model.architecture.hidden),
      streams_(model.architecture.streams),
      hash_(engram, source.folded_tokens),
      codes_(source, *source.tables.find(engram.module + ".weight")),
      scales_(source, *source.tables.find(engram.module + ".scale")),
      keys_value_(workspace_.load(engram.keys_value)),
      query_norm_(workspace_.load_grouped(engram.query_norm, hidden_)),
      key_norm_(workspace_.load_grouped(engram.key_norm, hidden_)) {}

Grid EngramBlock::look_up(const Step& step) {
  std::vector<float> values;
  for (const std::span<const std::uint32_t> sequence : step.histories()) {
    for (const std::uint64_t row : hash_.rows_for(sequence)) {
      const std::string codes = codes_.read(row);
      const std::string scales = scales_.read(row);
      for (std::size_t i = 0; i < codes.size(); ++i) {
        values.push_back(from_e4m3(static_cast<std::uint8_t>(codes[i])) *
                         from_e8m0(static_cast<std::uint8_t>(scales[i / kMxGroup])));
      }
      if (!all_finite(std::span(values).last(codes.size()))) {
        workspace_.require_finite();  // an earlier NaN is the one to report
        workspace_.fail_not_finite(fmt::format("row {} of {}", row, engram_.module),
                                   {base_name(codes_.file.path())});
      }
      rows_used_.insert(row);
    }
  }
  return workspace_.upload(values, engram_.keys_value.columns);
}

void EngramBlock::apply(const Step& step, Grid residual) {
  const Workspace::Scope scope(workspace_);
  const Dims streams{step.tokens, streams_, hidden_};
  const Grid keys = workspace_.apply(keys_value_, step.tokens, look_up(step)).grouped(hidden_);
  workspace_.add(streams,
                 gate_by_match(workspace_, streams, {keys, key_norm_, residual, query_norm_},
                               keys.from_value(streams_ * hidden_)),
                 residual);
}

}  // namespace checkpoint::inference
