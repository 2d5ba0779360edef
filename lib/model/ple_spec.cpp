#include "model/ple_spec.h"

#include <fmt/format.h>

#include "base/bytes.h"
#include "base/findings.h"
#include "base/limits.h"

namespace checkpoint {
namespace {

constexpr std::uint64_t kMostHeads = 1024;
constexpr std::uint64_t kMostRowsPerHead = std::uint64_t{1} << 32;

bool is_prime(std::uint64_t number) {
  for (std::uint64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number >= 2;
}

// Each head hashes into a prime number of rows: the successive primes from the base upwards.
std::uint64_t addressed_rows(std::uint64_t base, std::uint64_t heads) {
  std::uint64_t rows = 0;
  for (std::uint64_t candidate = base; heads > 0; ++candidate) {
    if (!is_prime(candidate)) continue;
    rows += candidate;
    --heads;
  }
  return rows;
}

}  // namespace

std::string TableSpec::tensor_name(std::string_view suffix) const {
  return fmt::format("{}.ngram_embedding.{}", source_module, suffix);
}

std::string TableSpec::shard_name(std::uint64_t shard) const {
  return tensor_name(fmt::format("shard_{}.weight", shard));
}

std::optional<std::uint64_t> read_ple_layer(const Json& text) {
  const std::vector<Json> layers = text["ple_layer_ids"].elements();
  if (layers.empty()) return std::nullopt;
  if (layers.size() > 1) {
    fail(code::kUnsupportedModel,
         {.message = fmt::format("{}: unsupported model: it has {} PLE layers, and FreeToken reads "
                                 "the table of only one",
                                 text.file(), layers.size()),
          .files = {text.file()},
          .fix = "use a release of the model that FreeToken serves"});
  }
  return layers.front().dimension() - 1;
}

TableSpec read_table_spec(const Json& text, std::string module, std::string source_module) {
  TableSpec spec{.module = std::move(module),
                 .source_module = std::move(source_module),
                 .ngram_size = text["ngram_size"].dimension_or(3),
                 .shards = text["split_ngram_parts"].dimension_or(512),
                 .declared_type = text["ple_embedding_dtype"].text_or("")};
  if (spec.ngram_size < 2) text["ngram_size"].reject("at least 2");
  spec.heads = (spec.ngram_size - 1) * text["heads_per_ngram"].dimension_or(8);
  const std::uint64_t base = text["ngram_vocab_size_base"].integer_or(20'000'000);
  limit::enforce(spec.heads, kMostHeads, "the number of n-gram heads", text.file());
  limit::enforce(base, kMostRowsPerHead, "ngram_vocab_size_base", text.file());
  limit::enforce(spec.shards, limit::kFiles, "split_ngram_parts", text.file());

  const Json embedding = text["ple_embed_dim"].or_else(text["hidden_size"]);
  if (embedding.dimension() % spec.heads != 0) embedding.reject("a multiple of the n-gram heads");
  spec.width = embedding.dimension() / spec.heads;
  const std::uint64_t rows = round_up(addressed_rows(base, spec.heads),
                                      text["make_ngram_vocab_size_divisible_by"].dimension_or(128));
  if (rows % spec.shards != 0) {
    text["split_ngram_parts"].reject(fmt::format("a divisor of the table's {} rows", rows));
  }
  spec.shard_rows = rows / spec.shards;
  return spec;
}

}  // namespace checkpoint
