// The PLE n-gram table that a config calls for.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace checkpoint {

// In the name of every tensor of the table, and of no other.
inline constexpr std::string_view kTableInfix = ".ple.ple_embedding.ngram_embedding.";

struct TableSpec {
  std::string module;         // that owns the table and its hash constants, as the engine names it
  std::string source_module;  // the same, as downloads name it
  std::uint64_t ngram_size = 0;
  std::uint64_t heads = 0;
  std::uint64_t shards = 0;
  std::uint64_t shard_rows = 0;
  std::uint64_t width = 0;
  std::string declared_type;  // ple_embedding_dtype, which many configs lack

  [[nodiscard]] std::uint64_t rows() const { return shards * shard_rows; }
  [[nodiscard]] std::string sizes_name() const { return module + ".ngram_heads_vocab_sizes"; }
  [[nodiscard]] std::string offsets_name() const { return module + ".ngram_heads_offsets"; }
  // `suffix` is "shard_3.weight" or "weight_scale".
  [[nodiscard]] std::string tensor_name(std::string_view suffix) const;
  [[nodiscard]] std::string shard_name(std::uint64_t shard) const;
};

// The layer that reads the table, from 0. Throws unsupported.model if there are several.
std::optional<std::uint64_t> read_ple_layer(const Json& text);
TableSpec read_table_spec(const Json& text, std::string module, std::string source_module);

inline bool is_table_tensor(std::string_view name) {
  return name.find(kTableInfix) != std::string_view::npos;
}

}  // namespace checkpoint
